"""Events between services: committed with the change, and kept until the consumer has committed too.

One batch is in flight per consumer, and a retry starts with the same events. So a consumer that
remembers the last event it applied applies each once and in order, whatever NATS loses or repeats.
"""

import asyncio
import itertools
import time

import sqlalchemy as sa
from prometheus_client import Gauge

from shared.bus import Bus, Spawn
from shared.config import SERVICES
from shared.contracts.base import Event
from shared.contracts.hub import EventBatch, Posted, post_events
from shared.database import Database, Transaction
from shared.errors import Problem
from shared.ids import new_id
from shared.migrations import ROW_NUMBER
from shared.waiting import Changes, wait_for

BATCH = 200
LAG = Gauge("backline_consumer_lag", "Events that their consumer has not committed.", ["source", "consumer"])

metadata = sa.MetaData()
OUTBOX = sa.Table(
    "outbox",
    metadata,
    sa.Column("seq", ROW_NUMBER, primary_key=True),
    sa.Column("id", sa.String, nullable=False, unique=True),
    sa.Column("consumer", sa.String, nullable=False),
    sa.Column("kind", sa.String, nullable=False),
    sa.Column("data", sa.String, nullable=False),
)
_CONFIRMED = OUTBOX.delete().where(OUTBOX.c.id.in_(sa.bindparam("ids", expanding=True)))


def store(tx: Transaction, event: Event, consumer: str | None = None) -> Posted:
    """By itself, for a service that is not running: it sends the event when it starts."""
    posted = Posted(id=new_id(), kind=type(event).__name__, data=event.model_dump_json())
    tx.insert(OUTBOX, id=posted.id, consumer=consumer or event.consumer, kind=posted.kind, data=posted.data)
    return posted


class Outbox:
    def __init__(self, source: str, database: Database, bus: Bus, spawn: Spawn) -> None:
        self._source = source
        self._database = database
        self._bus = bus
        self._spawn = spawn
        self._unconfirmed: dict[str, list[Posted]] = {}
        self._confirmations = Changes()
        self._process, self._turns = new_id(), itertools.count()

    async def resume(self) -> None:
        for row in await self._database.run(lambda tx: tx.execute(OUTBOX.select().order_by("seq")).all()):
            self._queue(row.consumer, Posted(id=row.id, kind=row.kind, data=row.data))

    def add(self, tx: Transaction, event: Event, *consumers: str) -> None:
        """For the event's own consumer, unless others are named."""
        for consumer in consumers or (event.consumer,):
            tx.after_commit(self._queue, consumer, store(tx, event, consumer))

    def measure(self) -> None:
        for consumer in SERVICES:
            LAG.labels(self._source, consumer).set(len(self._unconfirmed.get(consumer, ())))

    async def drained(self, *consumers: str, within: float = 2) -> bool:
        """Wait, for a while, until these consumers have committed everything added so far."""
        deadline = time.monotonic() + within
        for waiting, last in [(each, each[-1]) for each in map(self._unconfirmed.get, consumers) if each]:
            while any(event is last for event in waiting):
                if not await wait_for(self._confirmations.next, deadline - time.monotonic()):
                    return False
        return True

    def _queue(self, consumer: str, event: Posted) -> None:
        if consumer not in self._unconfirmed:
            self._unconfirmed[consumer] = []
            self._spawn(self._relay(consumer))
        self._unconfirmed[consumer].append(event)

    async def _relay(self, consumer: str) -> None:
        waiting = self._unconfirmed[consumer]
        while batch := waiting[:BATCH]:
            try:
                await self._post(consumer, batch)
            except Problem:
                await asyncio.sleep(0.25)
                continue
            del waiting[: len(batch)]
            self._confirmations.announce()
        del self._unconfirmed[consumer]

    async def _post(self, consumer: str, batch: list[Posted]) -> None:
        turn = self._process, next(self._turns)
        await self._bus.call_raw(post_events(consumer), EventBatch(source=self._source, turn=turn, events=batch))
        await self._database.run(lambda tx: tx.execute(_CONFIRMED, ids=[event.id for event in batch]))
