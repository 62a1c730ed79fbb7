"""Finding, making and changing rooms."""

import unicodedata
from collections.abc import Iterable, Sequence

from sqlmodel import col, delete, select

from services.router.context import Router
from services.router.directory import named_agent
from services.router.queue import OWNER
from services.router.rooms.tables import Post, Room
from services.router.sanitise import without_controls
from services.router.tables import Agent
from shared.contracts import rooms as contract
from shared.contracts.alerts import AlertsCleared
from shared.contracts.base import Call, Page, Paged, moment
from shared.contracts.rooms import RoomView
from shared.database import Transaction
from shared.errors import Conflict, Invalid, NotFound, nearest
from shared.ids import new_id
from shared.topic import Topic

topic = Topic[Router]()


def slug(name: str) -> str:
    """Marks are kept, which `\\w` would drop: they are the vowels of many scripts."""
    folded = unicodedata.normalize("NFC", name).casefold().replace("\ufe0f", "")  # That one only colours an emoji.
    return "-".join("".join(each if unicodedata.category(each)[0] in "LMN" else " " for each in folded).split())


def joined(agent_ids: Iterable[str]) -> str:
    return " ".join(sorted(set(agent_ids)))


def members_of(tx: Transaction, room: Room) -> Sequence[Agent]:
    return tx.all(select(Agent).where(col(Agent.id).in_(room.members.split())).order_by(col(Agent.name_key)))


def all_rooms(tx: Transaction) -> Sequence[Room]:
    return tx.all(select(Room))


def rooms_named(tx: Transaction, name: str) -> Sequence[Room]:
    """An id wins, as it is the way to tell namesakes apart."""
    by_id = tx.find(Room, slug(name))
    return [by_id] if by_id else tx.all(select(Room).where(Room.slug == slug(name)))


def find_room(tx: Transaction, name: str) -> Room | None:
    """None also for a name that several rooms share."""
    rooms = rooms_named(tx, name)
    return rooms[0] if len(rooms) == 1 else None


def _may_see(room: Room, call: Call) -> bool:
    return not (room.direct and call.agent_id) or call.agent_id in room.members.split()


def named_room(tx: Transaction, name: str, call: Call) -> Room:
    rooms = [room for room in rooms_named(tx, name) if _may_see(room, call)]
    rooms = [room for room in rooms if call.agent_id in room.members.split()] or rooms
    if len(rooms) > 1:
        raise Conflict(f"Several rooms are named {name!r}; give an id: {', '.join(room.id for room in rooms[:20])}.")
    if rooms:
        return rooms[0]
    near = nearest(name, [room.name for room in all_rooms(tx) if _may_see(room, call)])
    raise NotFound(
        f"There is no room {name!r}." + (f" The nearest: {', '.join(near)}." if near else " See `backline room list`.")
    )


def _names(name: str) -> dict[str, str]:
    if not slug(name):
        raise Invalid("A room's name needs a letter or a digit.")
    return {"name": " ".join(without_controls(name).split()), "slug": slug(name)}


def make_room(tx: Transaction, name: str, members: str, direct: bool = False) -> Room:
    tx.insert(Room, id=(room_id := new_id()), members=members, direct=direct, **_names(name))
    return tx.get(Room, room_id)


def clear_held_alerts(router: Router, tx: Transaction, room: Room) -> None:
    """The person has seen to this room. Their last post cleared those before it."""
    in_room = select(Post).where(Post.room_id == room.id)
    last = tx.first(in_room.where(Post.sender == OWNER).order_by(col(Post.seq).desc()).limit(1))
    if held := tx.all(in_room.where(Post.seq > (last.seq if last else 0), col(Post.held))):
        router.outbox.add(tx, AlertsCleared(agent_id="", kinds=[], keys=[alert_key(post) for post in held]))


def alert_key(post: Post) -> str:
    return f"held_post:{post.id}"


def _view(tx: Transaction, room: Room) -> RoomView:
    return RoomView(
        id=room.id,
        name=room.name,
        members=[agent.name for agent in members_of(tx, room)],
        direct=room.direct,
        last_post_at=moment(room.last_post_at) if room.last_post_at else None,
    )


def _refuse_a_namesake(tx: Transaction, name: str, room_id: str | None = None) -> None:
    if any(room.id != room_id for room in rooms_named(tx, name)):
        raise Conflict(f"A room is already named {name!r}; choose another name, or see `backline room set --help`.")


@topic.handles(contract.CREATE_ROOM)
async def create_room(router: Router, request: contract.CreateRoom, call: Call) -> RoomView:
    def create(tx: Transaction) -> RoomView:
        _refuse_a_namesake(tx, request.name)
        members = joined(named_agent(tx, name, call).id for name in request.members)
        return _view(tx, make_room(tx, request.name, members))

    return await router.database.run(create)


@topic.handles(contract.SET_ROOM)
async def set_room(router: Router, request: contract.SetRoom, call: Call) -> RoomView:
    def change(tx: Transaction) -> RoomView:
        room = named_room(tx, request.room, call)
        if room.direct:
            raise Conflict("A direct conversation keeps its name and its two members; create a room.")
        if request.name:
            _refuse_a_namesake(tx, request.name, room.id)
        added, removed = ({named_agent(tx, name, call).id for name in names} for names in (request.add, request.remove))
        members = {agent.id for agent in members_of(tx, room)} - removed | added
        if len(members) > contract.MAX_MEMBERS:
            raise Invalid(f"A room has at most {contract.MAX_MEMBERS} members; remove some first.")
        tx.update(Room, room.id, members=joined(members), **_names(request.name or room.name))
        return _view(tx, tx.get(Room, room.id))

    return await router.database.run(change)


@topic.handles(contract.DELETE_ROOM)
async def delete_room(router: Router, request: contract.OneRoom, call: Call) -> RoomView:
    def remove(tx: Transaction) -> RoomView:
        room = named_room(tx, request.room, call)
        clear_held_alerts(router, tx, room)
        tx.execute(delete(Post).where(col(Post.room_id) == room.id))
        tx.delete(Room, room.id)
        return _view(tx, room)

    return await router.database.run(remove)


@topic.handles(contract.LIST_ROOMS)
async def list_rooms(router: Router, request: Paged, call: Call) -> Page[RoomView]:
    query = select(Room).where(Room.id > (request.after or "")).order_by(col(Room.id)).limit(request.limit + 1)
    if call.agent_id:
        query = query.where(~col(Room.direct) | col(Room.members).contains(call.agent_id))

    def read(tx: Transaction) -> Page[RoomView]:
        rows = tx.all(query)
        items = [_view(tx, room) for room in rows[: request.limit]]
        return Page(items=items, next=items[-1].id if len(rows) > len(items) else None)

    return await router.database.run(read)
