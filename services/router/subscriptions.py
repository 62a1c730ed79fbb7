"""Subscribed items become batches. A batch grows until its agent may have seen it, or it is full."""

import asyncio
from collections import deque
from contextlib import suppress
from itertools import groupby
from weakref import WeakValueDictionary

from sqlmodel import Field, col, delete, select

from services.router import events, queue, steering
from services.router.context import Router
from services.router.directory import status_of
from services.router.sanitise import sanitise
from services.router.tables import WAITING, Agent, Body, Message, RouterTable
from shared.contracts.google import SetsGranted
from shared.contracts.messages import MAX_STEER_CHARACTERS
from shared.contracts.subscriptions import Matched
from shared.database import Transaction
from shared.errors import Problem
from shared.ids import new_id
from shared.migrations import ROW_NUMBER
from shared.topic import Topic

topic = Topic[Router]()

BATCH_CHARACTERS = 24_000
_batching = WeakValueDictionary[str, asyncio.Lock]()


class Unbatched(RouterTable, table=True):
    """A line waits here while its batch is taken back from the terminal."""

    seq: int = Field(primary_key=True, sa_type=ROW_NUMBER)
    agent_id: str = Field(index=True)
    sender: str  # Such as `gmail:high`.
    heading: str
    line: str
    event_id: int = Field(sa_type=ROW_NUMBER)


class GrantedSets(RouterTable, table=True):
    __tablename__ = "granted_sets"

    agent_id: str = Field(primary_key=True)
    sets: str


@topic.consumes(SetsGranted)
def granted(router: Router, tx: Transaction, event: SetsGranted) -> None:
    tx.delete(GrantedSets, event.agent_id)
    if event.sets:
        tx.insert(GrantedSets, agent_id=event.agent_id, sets=" ".join(event.sets))


def granted_sets(tx: Transaction, agent_id: str) -> list[str]:
    found = tx.find(GrantedSets, agent_id)
    return found.sets.split() if found else []


@topic.consumes(Matched)
def matched(router: Router, tx: Transaction, event: Matched) -> None:
    sender = f"{event.source}:{'high' if event.high else 'normal'}"
    for item in event.items:
        key = f"{event.source}:{event.scope}:{item.id}"
        known = events.find(tx, key)
        # Every agent may read the record of events, so it says nothing of a mail's sender or subject.
        event_id = known.id if known else events.store(
            tx, key, "poll", source=event.source, scope=event.scope.lower(), thread=key, subject=item.id,
            kind="matched", actor="", url=item.url, at=item.at, outcome="routed", data="",
        )  # fmt: skip
        line = sanitise(item.line, from_owner=False)
        tx.insert(
            Unbatched, agent_id=event.agent_id, sender=sender, heading=event.heading, line=line, event_id=event_id
        )
    tx.after_commit(lambda: router.spawn(_batch(router, event.agent_id)))


@topic.at_start
async def resume(router: Router) -> None:
    for agent_id in await router.database.run(lambda tx: set(tx.execute(select(Unbatched.agent_id)).scalars())):
        router.spawn(_batch(router, agent_id))


async def _batch(router: Router, agent_id: str) -> None:
    def growing(tx: Transaction) -> list[str]:
        senders = tx.execute(select(Unbatched.sender).where(Unbatched.agent_id == agent_id).distinct()).scalars().all()
        return [last.id for sender in senders if (last := _last_batch(tx, agent_id, sender))]

    def work(tx: Transaction) -> None:
        _fill_batches(router, tx, agent_id)

    async with _batching.setdefault(agent_id, asyncio.Lock()):
        with suppress(Problem):  # Its paste has begun, or its host is away: the lines open another batch.
            await queue.withdraw(router, agent_id, await router.database.run(growing), work)
            return
        await router.database.run(work)


def _last_batch(tx: Transaction, agent_id: str, sender: str) -> Message | None:
    theirs = select(Message).where(Message.agent_id == agent_id, WAITING, Message.sender == sender)
    last = tx.first(theirs.order_by(col(Message.seq).desc()).limit(1))
    unseen = last and (last.outcome, last.attempt) == ("stored", 1)
    return last if last and unseen and last.seq > (tx.get(Agent, agent_id).inbox_read or 0) else None


def _fill_batches(router: Router, tx: Transaction, agent_id: str) -> None:
    theirs = col(Unbatched.agent_id) == agent_id
    waiting = tx.all(select(Unbatched).where(theirs).order_by(col(Unbatched.sender), col(Unbatched.seq)))
    tx.execute(delete(Unbatched).where(theirs))
    if not (agent := tx.find(Agent, agent_id)):
        return
    for sender, group in groupby(waiting, lambda row: row.sender):
        rows, high = deque(group), sender.endswith(":high")
        last = _last_batch(tx, agent_id, sender)
        if last and last.id != tx.get(Agent, agent_id).offered_id:
            tx.update(Body, last.id, text=_extended(tx, agent, last.id, tx.get(Body, last.id).text, rows, high))
        while rows:
            batch_id, source = new_id(), sender.partition(":")[0]
            text = _extended(tx, agent, batch_id, rows[0].heading, rows, high)
            draft = queue.Draft(batch_id, sender, batch_id, text, priority=high, via=source)
            if high and not last and status_of(agent).state == "busy" and not (agent.paused or agent.spent_until):
                draft.steer = True
                steering.store(router, tx, agent, draft, source)
                tx.after_commit(lambda offered: router.spawn(steering.offer(router, offered)), batch_id)
            else:
                queue.enqueue(router, tx, tx.get(Agent, agent_id), draft, source)


def _extended(tx: Transaction, agent: Agent, batch_id: str, text: str, rows: deque[Unbatched], high: bool) -> str:
    """It takes from `rows` as many as fit. A line is always far shorter than a batch."""
    while rows and len(text) + len(rows[0].line) < (MAX_STEER_CHARACTERS if high else BATCH_CHARACTERS):
        row = rows.popleft()
        text += f"\n{row.line}"
        events.add_recipient(tx, row.event_id, agent, "subscribed", batch_id)
    return text
