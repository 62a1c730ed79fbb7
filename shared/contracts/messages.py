from datetime import datetime
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, StringConstraints
from pydantic_core import PydanticCustomError

from shared.contracts.agents import SELF, Condition, Name, Tag
from shared.contracts.base import WITHOUT_NUL, Model, Operation, Page, Paged, Request
from shared.limits import MAX_TEXT_BYTES, TEXT_TOO_LARGE

MAX_STEER_CHARACTERS = 8000  # CLIs cut a hook's output short, Claude Code at 10,000.

Outcome = Literal[
    "stored", "already_queued", "delivered", "shown", "uncertain", "expired", "cancelled", "held", "failed",
    "offered", "handed_off", "not_taken",
]  # fmt: skip
Wait = Condition | Literal["unconfirmed_delivery", "restored", "paused", "restarting", "hop_limit", "over_budget"]
MessageId = Annotated[
    str, StringConstraints(strip_whitespace=True, to_lower=True, min_length=1, max_length=40, pattern=WITHOUT_NUL)
]


def _within_limit(text: str) -> str:
    if len(text.encode()) > MAX_TEXT_BYTES:
        raise PydanticCustomError("too_large", TEXT_TOO_LARGE)
    return text


Text = Annotated[str, AfterValidator(_within_limit)]
Key = Annotated[
    str | None,
    Field(min_length=1, max_length=200, pattern=WITHOUT_NUL, description="A repeat with this key is dropped."),
]


class Sending(Request):
    text: Text
    priority: Annotated[bool, Field(description="Go to the head of the queue.")] = False
    steer: Annotated[bool, Field(description="Join its running turn, or else be dropped.")] = False
    key: Key = None
    expires: Annotated[float | None, Field(gt=0, le=366 * 86400, description="Give up after this many seconds.")] = None


class Send(Sending):
    to: Annotated[Name, Field(description="The receiving agent's name.")]


class Broadcast(Sending):
    tag: Annotated[Tag | None, Field(description="Left out: every agent but the sender.")] = None


class Receipt(Model):
    id: str
    outcome: Outcome
    condition: Annotated[Wait | None, Field(description="What it waits for; null once it does not.")]
    to: str
    detail: str | None = None


class MessageView(Receipt):
    sender: str
    priority: bool
    preview: str
    created_at: datetime
    expires_at: datetime | None


class OneMessage(Request):
    id: MessageId


class GetMessage(OneMessage):
    wait: Annotated[float, Field(ge=0, le=60, description="Seconds to wait for it to leave the queue.")] = 0


class ListMessages(Paged):
    to: Name | None = None


class Step(Model):
    at: datetime
    step: str
    detail: str | None


class Trace(MessageView):
    steps: list[Step]


class ReadInbox(Paged):
    name: Name = SELF


class InboxItem(Model):
    id: str
    text: str
    outcome: Outcome


class Acknowledge(Request):
    name: Name = SELF
    ids: Annotated[list[MessageId], Field(min_length=1, max_length=1000)]


SEND = Operation(
    "send", "router", Send, Receipt, "Send a message to an agent. It waits until that agent is free.",
    route="POST /api/messages", callers="agents", durable=True,
)  # fmt: skip
BROADCAST = Operation(
    "broadcast", "router", Broadcast, Page[Receipt], "Send a message to each agent with a tag, or to all.",
    route="POST /api/broadcasts", callers="agents", durable=True,
)  # fmt: skip
LIST_MESSAGES = Operation(
    "list_messages", "router", ListMessages, Page[MessageView], "List waiting messages, oldest first.",
    route="GET /api/messages", callers="agents",
)  # fmt: skip
GET_MESSAGE = Operation(
    "get_message", "router", GetMessage, MessageView, "What became of a message.",
    route="GET /api/messages/{id}", callers="agents", timeout=70,
)  # fmt: skip
TRACE = Operation(
    "trace", "router", OneMessage, Trace, "Each step of a message, with its time and any wait.",
    route="GET /api/messages/{id}/trace", callers="agents",
)  # fmt: skip
CANCEL = Operation(
    "cancel", "router", OneMessage, MessageView, "Take a message out of the queue.",
    route="POST /api/messages/{id}/cancel", callers="agents",
)  # fmt: skip
RESEND = Operation(
    "resend", "router", OneMessage, MessageView, "Put an uncertain or restored message back in the queue.",
    route="POST /api/messages/{id}/resend", callers="agents",
)  # fmt: skip
RELEASE_HELD = Operation(
    "release_held", "router", OneMessage, MessageView, "Let through a message that the hop bound holds.",
    route="POST /api/messages/{id}/release",
)  # fmt: skip
READ_INBOX = Operation(
    "read_inbox", "router", ReadInbox, Page[InboxItem], "Read the messages that wait for you.",
    route="GET /api/agents/{name}/inbox", callers="agents",
)  # fmt: skip
ACKNOWLEDGE = Operation(
    "acknowledge", "router", Acknowledge, Page[Receipt],
    "Mark inbox messages as read, so that they are not pasted as well.",
    route="POST /api/agents/{name}/inbox/ack", callers="agents",
)  # fmt: skip
