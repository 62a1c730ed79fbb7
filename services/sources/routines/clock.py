"""Firing routines. One timer serves them all, and with none pending there is no timer."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from functools import cache, partial

import sqlalchemy as sa
from sqlmodel import col, select

from services.sources.context import Sources
from services.sources.routines import zones as person
from services.sources.routines.schedule import latest_slot, next_fire
from services.sources.routines.tables import Routine
from services.sources.routines.zones import Zones
from shared.contracts.routines import RoutinesFired, Run
from shared.database import Transaction
from shared.errors import TryLater
from shared.topic import Topic
from shared.waiting import Changes, wait_for

topic = Topic[Sources]()

BATCH = 500
# Few enough that the router, which takes an event in one transaction, keeps no delivery waiting long.
RUNS_IN_AN_EVENT = 20
# A timer stands still while the machine sleeps, and knows nothing of a clock that is set.
LONGEST_WAIT_SECONDS = 20

_DUE = select(Routine).where(col(Routine.next_at) <= sa.bindparam("now")).order_by(col(Routine.next_at)).limit(BATCH)
_SOONEST = select(sa.func.min(Routine.next_at))


class _Timer:
    def __init__(self) -> None:
        self.changes = Changes()
        self.followed: Zones | None = None


@cache
def _timer(sources: Sources) -> _Timer:
    return _Timer()


def rearm(sources: Sources, tx: Transaction) -> None:
    tx.after_commit(_timer(sources).changes.announce)


def fire(sources: Sources, tx: Transaction, routines: Sequence[Routine], now: float) -> None:
    runs = [
        Run(
            routine_id=each.id,
            number=each.runs + 1,
            agent_id=each.agent_id,
            name=each.name,
            text=each.text,
            reminder=each.reminder,
        )
        for each in routines
    ]
    for start in range(0, len(runs), RUNS_IN_AN_EVENT):
        sources.outbox.add(tx, RoutinesFired(runs=runs[start : start + RUNS_IN_AN_EVENT], at=now))
    _update(tx, [each.id for each in routines], runs=Routine.runs + 1, last_at=now)


def _update(tx: Transaction, ids: Sequence[str], **values: object) -> None:
    tx.execute(sa.update(Routine).where(col(Routine.id).in_(ids)).values(**values))


def _fire_due(sources: Sources, zones: Zones, tx: Transaction) -> float | None:
    """Each is next due after now, and not after the slot that it missed: so it catches up once."""
    now, alike = time.time(), defaultdict(list)
    if due := tx.all(_DUE, now=now):
        fire(sources, tx, due, now)
    for routine in due:
        alike[routine.cron, routine.tz].append(routine.id)
    for (cron, tz), ids in alike.items():
        if cron:
            zone = zones.of(tz)
            _update(tx, ids, slot=latest_slot(now, zone).isoformat(), next_at=next_fire(cron, zone, now))
        else:
            _update(tx, ids, next_at=None, done_at=now)
    soonest: float | None = tx.execute(_SOONEST).scalar()
    return soonest


def _follow_zones(zones: Zones, tx: Transaction) -> bool:
    """Whether there were routines whose zone has moved."""
    moved = sa.or_(*((col(Routine.tz) == tz) & (col(Routine.zone) != str(zones.of(tz))) for tz in person.FOLLOWED))
    pending = select(Routine).where(moved, col(Routine.cron).is_not(None), col(Routine.next_at).is_not(None))
    for routine in (routines := tx.all(pending.limit(BATCH))):
        zone, fired = zones.of(routine.tz), datetime.fromisoformat(routine.slot) if routine.slot else None
        tx.update(
            Routine, routine.id, zone=str(zone), next_at=next_fire(routine.cron or "", zone, routine.since, fired)
        )
    return bool(routines)


async def follow_zones(sources: Sources) -> Zones:
    zones = await person.current(sources)
    if zones != _timer(sources).followed:
        while await sources.database.run(partial(_follow_zones, zones)):
            _timer(sources).changes.announce()
        _timer(sources).followed = zones
    return zones


@topic.at_start
async def start(sources: Sources) -> None:
    sources.spawn(_keep_time(sources))
    sources.spawn(_follow_settings(sources))


async def _follow_settings(sources: Sources) -> None:
    while True:
        await sources.settings_changes.next.wait()
        _timer(sources).changes.announce()


async def _keep_time(sources: Sources) -> None:
    while True:
        change = _timer(sources).changes.next
        try:
            if soonest := await sources.database.run(lambda tx: tx.execute(_SOONEST).scalar()):
                soonest = await sources.database.run(partial(_fire_due, sources, await follow_zones(sources)))
        except TryLater:
            await asyncio.sleep(1)
            continue
        await wait_for(change, soonest and min(soonest - time.time(), LONGEST_WAIT_SECONDS))
