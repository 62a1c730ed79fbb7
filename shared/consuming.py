"""The consumer's half of the outbox: each event is applied once, and one that keeps failing is set aside."""

import logging
import time
from collections.abc import Callable
from functools import partial

import sqlalchemy as sa

from shared.contracts.hub import Check, EventBatch, Posted
from shared.database import Database, Transaction
from shared.errors import TryLater
from shared.outbox import metadata

log = logging.getLogger(__name__)

TRIES = 3
APPLIED = sa.Table(
    "applied",
    metadata,
    sa.Column("source", sa.String, primary_key=True),
    sa.Column("event_id", sa.String, nullable=False),
)
SET_ASIDE = sa.Table(
    "set_aside",
    metadata,
    sa.Column("id", sa.String, primary_key=True),
    sa.Column("kind", sa.String, nullable=False),
    sa.Column("data", sa.String, nullable=False),
    sa.Column("host_id", sa.String),
    sa.Column("error", sa.String, nullable=False),
    sa.Column("at", sa.Float, nullable=False),
)
_LAST_APPLIED = sa.select(APPLIED.c.event_id).where(APPLIED.c.source == sa.bindparam("source"))

Apply = Callable[[Transaction, Posted], None]


class Consuming:
    def __init__(self, database: Database, apply: Callable[[str | None, Transaction, Posted], None]) -> None:
        """`apply` is first told which host an event came from, if that host is not trusted as the hub."""
        self._database = database
        self._apply = apply
        self._turns: dict[str, tuple[str, int]] = {}

    async def take(self, batch: EventBatch, host_id: str | None) -> None:
        batch.source = f"terminal.{host_id}" if host_id else batch.source
        latest = self._turns.get(batch.source, batch.turn)
        if latest[0] == batch.turn[0] and latest > batch.turn:
            return  # Its retry overtook it, by another node of the cluster.
        self._turns[batch.source], apply = batch.turn, partial(self._apply, host_id)
        if await self._failure(partial(_through, batch, len(batch.events), apply)) is None:
            return
        for count in range(1, len(batch.events) + 1):
            for _ in range(TRIES):
                if (error := await self._failure(partial(_through, batch, count, apply))) is None:
                    break
            else:
                log.error("A %s event was set aside", batch.events[count - 1].kind, exc_info=error)
                set_aside = partial(_set_aside, type(error).__name__, host_id)
                await self._database.run(partial(_through, batch, count, set_aside))

    async def retry(self) -> None:
        def apply(host_id: str | None, event: Posted, tx: Transaction) -> None:
            if tx.execute(SET_ASIDE.delete().where(SET_ASIDE.c.id == event.id)).rowcount:
                self._apply(host_id, tx, event)

        for row in await self._database.run(lambda tx: tx.execute(SET_ASIDE.select().order_by("at")).all()):
            event = Posted(id=row.id, kind=row.kind, data=row.data)
            if error := await self._failure(partial(apply, row.host_id, event)):
                log.error("A %s event failed again", row.kind, exc_info=error)

    async def checks(self, service: str) -> list[Check]:
        kinds = SET_ASIDE.c.kind, SET_ASIDE.c.error
        rows = await self._database.run(
            lambda tx: tx.execute(sa.select(sa.func.count(), *kinds).group_by(*kinds)).all()
        )
        fix = f"`backline logs {service}` has the cause. Once that is fixed, run `backline doctor --retry`."
        return [
            Check(name=service, ok=False, detail=f"{kind} events set aside after {error}: {count}", fix=fix)
            for count, kind, error in rows
        ]

    async def _failure(self, work: Callable[[Transaction], None]) -> Exception | None:
        """A database that is away is no fault of the event's, so that error is left to the sender."""
        try:
            await self._database.run(work)
        except TryLater:
            raise
        except Exception as error:
            return error
        return None


def _through(batch: EventBatch, count: int, apply: Apply, tx: Transaction) -> None:
    """Apply whichever of a batch's first events are new."""
    ids = [event.id for event in batch.events]
    last = tx.execute(_LAST_APPLIED, source=batch.source).scalar()
    if new := batch.events[ids.index(last) + 1 if last in ids else 0 : count]:
        tx.put(APPLIED, batch.source, event_id=new[-1].id)
    for event in new:
        apply(tx, event)


def _set_aside(error: str, host_id: str | None, tx: Transaction, event: Posted) -> None:
    tx.put(SET_ASIDE, event.id, kind=event.kind, data=event.data, host_id=host_id, error=error, at=time.time())
