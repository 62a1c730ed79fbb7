"""Conversations between several agents, which the person can read and join."""

from datetime import datetime
from typing import Annotated

from pydantic import Field, StringConstraints

from shared.contracts.agents import Name
from shared.contracts.base import WITHOUT_NUL, AnyOperation, Model, Operation, Page, Paged, Request
from shared.contracts.messages import Key, MessageId, Text

MAX_MEMBERS = 200
RoomName = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=100, pattern=WITHOUT_NUL)]
Members = Annotated[list[Name], Field(max_length=MAX_MEMBERS)]


class OneRoom(Request):
    room: Annotated[RoomName, Field(description="Its name or id.")]


class CreateRoom(Request):
    name: RoomName
    members: Annotated[Members, Field(min_length=1)]


class SetRoom(OneRoom):
    name: RoomName | None = None
    add: Members = Field(default_factory=list)
    remove: Members = Field(default_factory=list)


class RoomView(Model):
    id: str
    name: str
    members: list[str]
    direct: bool
    last_post_at: datetime | None


class PostInRoom(OneRoom):
    text: Text
    key: Key = None


class BotSend(Request):
    to: Name
    text: Text
    topic: Annotated[RoomName | None, Field(description="Names the room that the two of you share for this.")] = None
    direct: Annotated[bool, Field(description="Hidden from other agents. Only if the person asks for that.")] = False
    key: Key = None


class Posted(Model):
    id: str
    room: str
    room_id: str
    held: bool
    note: str | None = None


class ReadRoom(Paged, OneRoom):
    latest: Annotated[bool, Field(description="The last page, not the first.")] = False


class PostView(Model):
    id: str
    sender: str
    text: str
    held: bool
    at: datetime


class OnePost(Request):
    id: MessageId


CREATE_ROOM = Operation("create_room", "router", CreateRoom, RoomView, "Create a room.", route="POST /api/rooms")
SET_ROOM = Operation(
    "set_room", "router", SetRoom, RoomView, "Rename a room, or change its members.", route="PATCH /api/rooms/{room}"
)
DELETE_ROOM = Operation(
    "delete_room", "router", OneRoom, RoomView, "Delete a room and its posts.", route="DELETE /api/rooms/{room}"
)
LIST_ROOMS = Operation(
    "list_rooms", "router", Paged, Page[RoomView], "List the rooms.", route="GET /api/rooms", callers="agents"
)
READ_ROOM = Operation(
    "read_room", "router", ReadRoom, Page[PostView], "Read a room's posts, oldest first.",
    route="GET /api/rooms/{room}/posts", callers="agents",
)  # fmt: skip
POST_IN_ROOM = Operation(
    "post_in_room", "router", PostInRoom, Posted, "Post in a room. Every other member gets it.",
    route="POST /api/rooms/{room}/posts", callers="agents", durable=True,
)  # fmt: skip
BOT_SEND = Operation(
    "bot_send", "router", BotSend, Posted, "Write to another bot, in a room that the person can follow.",
    route="POST /api/posts", callers="agents", durable=True,
)  # fmt: skip
RELEASE_POST = Operation(
    "release_post", "router", OnePost, Posted, "Let a held post reach its room's members.",
    route="POST /api/posts/{id}/release",
)  # fmt: skip

TOOL_SETS: dict[str, dict[str, AnyOperation]] = {
    "rooms": {"bot_send": BOT_SEND, "room_post": POST_IN_ROOM, "room_read": READ_ROOM, "room_list": LIST_ROOMS}
}
