"""A post is kept in its room, and queued for every other member."""

import time

from sqlalchemy import bindparam
from sqlmodel import col, select

from services.router import hops, queue
from services.router.context import Router
from services.router.directory import calling_agent, named_agent
from services.router.rooms import directory
from services.router.rooms.tables import Post, Room
from services.router.sanitise import preview, sanitise
from services.router.tables import Agent
from shared.contracts import rooms as contract
from shared.contracts.alerts import AlertRaised
from shared.contracts.base import Call, Page, moment
from shared.contracts.rooms import Posted, PostView
from shared.database import Transaction
from shared.errors import Conflict, Invalid, NotAllowed, NotFound
from shared.ids import new_id
from shared.limits import PAGE_CHARACTERS
from shared.topic import Topic

topic = Topic[Router]()

_BY_KEY = select(Post).where(Post.sender == bindparam("sender"), Post.key == bindparam("key"))
HELD = (
    "This conversation has gone on too long without the person, so no agent hears it. "
    "Do not send it again, here or anywhere else."
)


def post(router: Router, tx: Transaction, room: Room, call: Call, text: str, key: str) -> Posted:
    author = calling_agent(tx, call) if call.agent_id else None
    if author and author.id not in room.members.split():
        raise NotAllowed(f"You are not a member of {room.name}; ask the owner, or use bot_send.")
    if not (text := sanitise(text, from_owner=True)):  # An agent's `@` is escaped in the members' copies.
        raise Invalid("The post is empty; give some text.")
    sender = author.id if author else queue.OWNER
    if earlier := tx.first(_BY_KEY, sender=sender, key=key):
        if (earlier.room_id, earlier.text) != (room.id, text):
            raise Conflict(f"That key was used for another post, {earlier.id}; give each its own key.")
        return _receipt(room, earlier)
    hop, now = hops.next_hop(tx, author.id, in_room=True) if author else 0, time.time()
    held, name = hop > router.settings.rooms_max_hops, author.name if author else queue.OWNER
    if not author:
        directory.clear_held_alerts(router, tx, room)
    post_id = new_id()
    tx.insert(Post, id=post_id, room_id=room.id, sender=sender, sender_name=name, key=key, text=text, held=held, at=now)
    (stored,) = tx.all(_BY_KEY, sender=sender, key=key)
    tx.update(Room, room.id, last_post_at=now)
    if held:
        said = (
            f"A post by {name} in {room.name} is held: agents have passed {hop - 1} in a row without you. "
            f"«{preview(text)}» Let it through with `backline room release {stored.id}`, or post there yourself."
        )
        alert = AlertRaised(key=directory.alert_key(stored), kind="held_post", agent_id=sender, text=said, at=now)
        router.outbox.add(tx, alert)
        return _receipt(room, stored)
    return _hand_out(router, tx, room, stored, hop)


def _receipt(room: Room, stored: Post) -> Posted:
    return Posted(id=stored.id, room=room.name, room_id=room.id, held=stored.held, note=HELD if stored.held else None)


def _hand_out(router: Router, tx: Transaction, room: Room, stored: Post, hop: int) -> Posted:
    # Agents' posts share one sender, so that those which wait are answered in one turn.
    sender = queue.OWNER_IN_ROOM if stored.sender == queue.OWNER else queue.ROOM + room.id
    address = room.slug if directory.find_room(tx, room.slug) and len(room.slug) <= 60 else room.id
    draft = queue.Draft("", sender, stored.id, stored.text, via=f"room #{address} from:{stored.sender_name}", hop=hop)
    full = []
    for member in directory.members_of(tx, room):
        if member.id == stored.sender or (sender != queue.OWNER_IN_ROOM and queue.join_the_last(tx, member, draft)):
            continue
        if member.waiting >= router.settings.messages_max_queue_depth:
            full.append(member.name)
        else:
            queue.enqueue(router, tx, member, draft.copy_for(member), stored.sender_name)
    note = f"It was not queued for those whose queues are full: {', '.join(full)}." if full else None
    return Posted(id=stored.id, room=room.name, room_id=room.id, held=False, note=note)


@topic.handles(contract.POST_IN_ROOM)
async def post_in_room(router: Router, request: contract.PostInRoom, call: Call) -> Posted:
    return await router.database.run(
        lambda tx: post(
            router, tx, directory.named_room(tx, request.room, call), call, request.text, request.key or call.id
        )
    )


@topic.handles(contract.BOT_SEND)
async def bot_send(router: Router, request: contract.BotSend, call: Call) -> Posted:
    if not call.agent_id:
        raise Invalid("This is for one agent to write to another. As the owner, use `backline tell`.")
    if request.direct and request.topic:
        raise Invalid("A direct message has no topic; leave one of the two out.")

    def send(tx: Transaction) -> Posted:
        pair = calling_agent(tx, call), named_agent(tx, request.to, call)
        if pair[0].id == pair[1].id:
            raise Invalid("That is you; name another agent.")
        return post(router, tx, _room_of(tx, pair, request), call, request.text, request.key or call.id)

    return await router.database.run(send)


def _room_of(tx: Transaction, pair: tuple[Agent, Agent], request: contract.BotSend) -> Room:
    members, names = directory.joined(agent.id for agent in pair), sorted((agent.name for agent in pair), key=str.lower)
    name = ":".join(["dm", *names]) if request.direct else request.topic or " + ".join(names)
    query = select(Room).where(Room.members == members, Room.direct == request.direct)
    # An envelope gives a room's id where its name is shared, so an answer may have that for its topic.
    named = (Room.slug == directory.slug(name)) | (Room.id == directory.slug(name))
    found = tx.first(query if request.direct else query.where(named))
    return found or directory.make_room(tx, name, members, request.direct)


@topic.handles(contract.RELEASE_POST)
async def release_post(router: Router, request: contract.OnePost, call: Call) -> Posted:
    def release(tx: Transaction) -> Posted:
        if not (held := tx.first(select(Post).where(Post.id == request.id, col(Post.held)))):
            raise NotFound(f"No held post has the id {request.id!r}; `backline room read ROOM` marks those that are.")
        room = tx.get(Room, held.room_id)
        directory.clear_held_alerts(router, tx, room)
        tx.update(Post, held.seq, held=False)
        return _hand_out(router, tx, room, held, 0)

    return await router.database.run(release)


@topic.handles(contract.READ_ROOM)
async def read_room(router: Router, request: contract.ReadRoom, call: Call) -> Page[PostView]:
    def read(tx: Transaction) -> Page[PostView]:
        room = directory.named_room(tx, request.room, call)
        query = select(Post).where(Post.room_id == room.id, Post.seq > (request.position() or 0))
        query = query.where(~col(Post.held)) if call.agent_id else query
        query = query.order_by(col(Post.seq).desc() if request.latest else col(Post.seq)).limit(request.limit + 1)
        rows, size, more = list[Post](), 0, False
        for row in tx.all(query):
            if more := len(rows) == request.limit or size > PAGE_CHARACTERS:
                break
            rows.append(row)
            size += len(row.text)
        rows.sort(key=lambda row: row.seq)
        names = {agent.id: agent.name for agent in directory.members_of(tx, room)}
        items = [
            PostView(
                id=row.id,
                sender=names.get(row.sender, row.sender_name),
                text=row.text,
                held=row.held,
                at=moment(row.at),
            )
            for row in rows
        ]
        return Page(items=items, next=str(rows[-1].seq) if more and not request.latest else None)

    return await router.database.run(read)
