"""Saving, recalling and forgetting. An agent reaches only its own."""

import time
from datetime import UTC

import sqlalchemy as sa
from sqlmodel import col, select

from services.bots import guidance
from services.bots.context import Bots
from services.bots.memory import block, index, recall, terms
from services.bots.memory.tables import Memory, place_of
from shared.contracts import memory as contract
from shared.contracts.base import Call, Page, moment
from shared.contracts.hub import Check
from shared.contracts.memory import Block, Imported, Item, MemoryView
from shared.database import Transaction
from shared.errors import NotAllowed, NotFound
from shared.ids import new_id
from shared.team import Member
from shared.topic import Topic
from shared.whose import own_agent_id

topic = Topic[Bots]()

MOST_IN_A_BLOCK = 200

_OWN = select(Memory).where(Memory.agent_id == sa.bindparam("agent_id"))
_BY_KEY = _OWN.where(Memory.key == sa.bindparam("key"))
_ANY = _OWN.limit(1)
_IN_ORDER = _OWN.order_by(col(Memory.place).desc())
_ALWAYS = _IN_ORDER.where(Memory.place >= min(map(place_of, block.ALWAYS))).limit(MOST_IN_A_BLOCK)
_LAST_IN_A_SECOND = (
    select(Memory.place)
    .where(col(Memory.place).between(sa.bindparam("start"), sa.bindparam("end")))
    .order_by(col(Memory.place).desc())
    .limit(1)
)


def _view(memory: Memory) -> MemoryView:
    fields = {name: getattr(memory, name) for name in ("id", "key", "kind", "text", "tags")}
    return MemoryView(**fields, updated_at=moment(memory.updated_at))


def _recall(bots: Bots, tx: Transaction, agent_id: str, query: str, limit: int) -> list[Memory]:
    return recall.recall(tx, index.search_of(bots.database.store), agent_id, query, limit)


def store(tx: Transaction, agent_id: str, item: Item, at: float, old: Memory | None) -> int:
    if old:
        tx.delete(Memory, old.place)
    place = place_of(item.kind, at)
    while tx.find(Memory, place):  # Imported items may all bear one time.
        place = tx.execute(_LAST_IN_A_SECOND, start=place, end=place + 1_000_000).scalar_one() + 1
    indexed = terms.indexed(agent_id, item.key, item.tags, item.text)
    fields = {"key": item.key, "kind": item.kind, "text": item.text, "tags": item.tags, "terms": indexed}
    tx.insert(Memory, place=place, id=old.id if old else new_id(), agent_id=agent_id, updated_at=at, **fields)
    return place


@topic.at_start
async def make_index(bots: Bots) -> None:
    await bots.database.run(lambda tx: index.make(bots.database.store, tx))


@topic.handles(contract.SAVE)
async def save(bots: Bots, request: contract.Save, call: Call) -> MemoryView:
    agent_id = await own_agent_id(bots, request.agent, call)

    def saved(tx: Transaction) -> tuple[Memory, bool]:
        first, old = not tx.first(_ANY, agent_id=agent_id), tx.first(_BY_KEY, agent_id=agent_id, key=request.key)
        kept = {"kind": old.kind, "tags": old.tags} if old else {}
        item = Item.model_validate(kept | request.model_dump(exclude={"agent"}, exclude_none=True))
        return tx.get(Memory, store(tx, agent_id, item, time.time(), old)), first

    memory, first = await bots.database.run(saved)
    if first:
        await guidance.publish(bots)
    return _view(memory)


@topic.handles(contract.IMPORT)
async def import_memories(bots: Bots, request: contract.Import, call: Call) -> Imported:
    agent_id = await own_agent_id(bots, request.agent, call)

    def add(tx: Transaction) -> tuple[int, bool]:
        saved, first = 0, not tx.first(_ANY, agent_id=agent_id)
        for item in request.items:
            at = now = time.time()
            if given := item.updated_at:
                at = min(now, max(0, given.replace(tzinfo=given.tzinfo or UTC).timestamp()))
            old = tx.first(_BY_KEY, agent_id=agent_id, key=item.key)
            same = old and (old.kind, old.text, old.tags) == (item.kind, item.text, item.tags)
            # An export that was edited bears the same time, but for rounding.
            if not (same or (old and old.updated_at > at + 1)):
                store(tx, agent_id, item, at, old)
                saved += 1
        return saved, first

    saved, first = await bots.database.run(add)
    if first:
        await guidance.publish(bots)
    return Imported(saved=saved, kept=len(request.items) - saved)


@topic.handles(contract.RECALL)
async def recall_memories(bots: Bots, request: contract.Recall, call: Call) -> Page[MemoryView]:
    agent_id = await own_agent_id(bots, request.agent, call)
    found = await bots.database.run(lambda tx: _recall(bots, tx, agent_id, request.query, request.limit))
    return Page(items=[*map(_view, found)])


@topic.handles(contract.FORGET)
async def forget_memory(bots: Bots, request: contract.OneMemory, call: Call) -> MemoryView:
    agent_id = await own_agent_id(bots, request.agent, call)

    def forgotten(tx: Transaction) -> tuple[Memory, bool]:
        if not (memory := tx.first(_BY_KEY, agent_id=agent_id, key=request.key)):
            near = ", ".join(repr(each.key) for each in _recall(bots, tx, agent_id, request.key, 3))
            raise NotFound(f"Nothing is saved under {request.key!r}." + (near and f" The nearest: {near}."))
        tx.delete(Memory, memory.place)
        return memory, not tx.first(_ANY, agent_id=agent_id)

    memory, last = await bots.database.run(forgotten)
    if last:
        await guidance.publish(bots)
    return _view(memory)


@topic.handles(contract.LIST_MEMORIES)
async def list_memories(bots: Bots, request: contract.ListMemories, call: Call) -> Page[MemoryView]:
    agent_id = await own_agent_id(bots, request.agent, call)
    query = _IN_ORDER.filter_by(**request.model_dump(include={"kind", "key"}, exclude_none=True))
    if (before := request.position()) is not None:
        query = query.where(Memory.place < before)
    rows = await bots.database.run(lambda tx: tx.all(query.limit(request.limit + 1), agent_id=agent_id))
    page = rows[: request.limit]
    return Page(items=[*map(_view, page)], next=str(page[-1].place) if len(rows) > len(page) else None)


@topic.handles(contract.MEMORY_BLOCK)
async def give_block(bots: Bots, request: contract.Prompted, call: Call) -> Block:
    def compose(tx: Transaction) -> Block:
        agent_id = request.agent_id
        if call.host_id and not ((member := tx.find(Member, agent_id)) and member.host_id == call.host_id):
            raise NotAllowed("That agent is not this host's.")
        always = tx.all(_ALWAYS, agent_id=agent_id)
        matching = _recall(bots, tx, agent_id, request.text, 3 * block.MATCHES)
        return Block(text=block.memory_block(always, matching, time.time(), bots.settings.memory_block_characters))

    return await bots.database.run(compose)


def forget(bots: Bots, tx: Transaction, before: Member | None, after: Member | None) -> None:
    if before and not after:
        tx.execute(sa.delete(Memory).where(col(Memory.agent_id) == before.id))


@topic.examines
async def examine(bots: Bots) -> list[Check]:
    size = sa.func.sum(sa.func.length(Memory.key) + sa.func.length(Memory.text) + len("- pref : \n"))
    room = bots.settings.memory_block_characters - len(block.OPENING + block.CLOSING)
    crowded = (
        select(Member.name)
        .join(Memory, col(Memory.agent_id) == Member.id)
        .where(Memory.place >= min(map(place_of, block.ALWAYS)))
        .group_by(col(Member.name))
        .having(size > room)
    )
    names = await bots.database.run(lambda tx: tx.execute(crowded).scalars().all())
    said = "user and pref items do not all fit in a turn; see `backline memory list` and memory.block_characters"
    return [Check(name="memory", ok=True, detail=f"{name}'s {said}") for name in names]
