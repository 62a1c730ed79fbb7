"""Making, changing and listing routines."""

import asyncio
import time
import unicodedata
from datetime import datetime
from typing import Any, Literal

import sqlalchemy as sa
from sqlmodel import col, select

from services.sources.context import Sources
from services.sources.routines import clock, schedule
from services.sources.routines.tables import Routine
from services.sources.routines.when import parse_when
from services.sources.routines.zones import Zones, checked_tz, current
from shared.contracts import routines as contract
from shared.contracts.base import Call, Page, moment
from shared.contracts.hub import Check
from shared.contracts.routines import OneRoutine, RoutineView
from shared.database import Transaction
from shared.errors import Conflict, Invalid, NotAllowed, NotFound
from shared.ids import new_id
from shared.team import Member
from shared.topic import PRUNE_ROWS, Topic
from shared.whose import own_agent_id

topic = Topic[Sources]()

MOST_SET_BY_AN_AGENT = 200
OVERDUE_SECONDS = 120


def _key(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


def _distance(seconds: float) -> str:
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{round(seconds / size)} {unit}"
    return f"{max(0, round(seconds))} s"


def _view(tx: Transaction, routine: Routine, zones: Zones) -> RoutineView:
    def on_the_clock(instant: float) -> str:
        return f"{datetime.fromtimestamp(instant, zones.person):%a %Y-%m-%d %H:%M}"

    state: Literal["pending", "paused", "done"] = "paused"
    shown = f"Paused by the {routine.paused_by}"
    if routine.next_at:
        state, shown = "pending", f"Next {on_the_clock(routine.next_at)}, in {_distance(routine.next_at - time.time())}"
    elif routine.done_at:
        state, shown = "done", f"Done {on_the_clock(routine.done_at)}"
    member = tx.find(Member, routine.agent_id)
    return RoutineView(
        id=routine.id,
        agent=member.name if member else routine.agent_id,
        name=routine.name,
        kind="reminder" if routine.reminder else "repeats" if routine.cron else "once",
        text=routine.text,
        cron=routine.cron,
        tz=routine.tz,
        state=state,
        next_at=moment(routine.next_at) if routine.next_at else None,
        last_at=moment(routine.last_at) if routine.last_at else None,
        shown=shown,
    )


def _matching(tx: Transaction, name: str, agent_id: str | None) -> list[Routine]:
    if (found := tx.find(Routine, name.lower())) and agent_id in (None, found.agent_id):
        return [found]
    named = select(Routine).where(Routine.name_key == _key(name)).limit(2)
    return list(tx.all(named.where(Routine.agent_id == agent_id) if agent_id else named))


def _schedule(request: contract.Timed, old: Routine | None, zones: Zones, now: float) -> dict[str, Any]:
    """The columns that say when it fires. None of them, if that stays as it is."""
    if (request.cron and request.at) or not (request.cron or request.at or old):
        raise Invalid("Give either `cron`, such as '30 9 * * mon-fri', or `at`, such as 'tomorrow 9am'.")
    tz = checked_tz(request.tz) if request.tz else old.tz if old else "person"
    cron = schedule.checked_cron(request.cron) if request.cron else None if request.at or not old else old.cron
    if old and not request.at and (cron, tz) == (old.cron, old.tz):
        return {}
    if not (cron or request.at):
        raise Invalid("A routine that fires once keeps its moment; to move it to that zone, give `at` again.")
    once_at = parse_when(request.at, now, zones.of(tz)) if request.at else None
    return {"cron": cron, "once_at": once_at, "tz": tz, "done_at": None}


def _plan(tx: Transaction, routine_id: str, zones: Zones, now: float) -> None:
    """From now on: what was missed while it was paused, or had another schedule, is not made up."""
    routine = tx.get(Routine, routine_id)
    zone = zones.of(routine.tz)
    next_at = schedule.next_fire(routine.cron, zone, now) if routine.cron else routine.once_at
    stopped = routine.paused_by or routine.done_at
    tx.update(Routine, routine_id, zone=str(zone), since=now, slot=None, next_at=None if stopped else next_at)


def _check_not_held(routine: Routine, call: Call) -> None:
    if call.agent_id and routine.paused_by == "owner":
        raise NotAllowed(f"The owner paused {routine.name!r}, so only they can change it. Ask them.")


def _switch(tx: Transaction, routine: Routine, on: bool, zones: Zones, call: Call) -> None:
    _check_not_held(routine, call)
    tx.update(Routine, routine.id, paused_by=None if on else "agent" if call.agent_id else "owner")
    if on == bool(routine.paused_by):
        _plan(tx, routine.id, zones, time.time())


async def _set(
    sources: Sources, request: contract.Timed, call: Call, text: str | None, reminder: bool, on: bool | None = None
) -> RoutineView:
    agent_id, zones = await own_agent_id(sources, request.agent, call), await current(sources)

    def store(tx: Transaction) -> RoutineView:
        now, old = time.time(), next(iter(_matching(tx, request.name, agent_id)), None) if request.name else None
        timing = _schedule(request, old, zones, now)
        if old:
            _check_not_held(old, call)
            routine_id = old.id
            tx.update(Routine, old.id, **timing, text=text or old.text, reminder=reminder if text else old.reminder)
        elif not text:
            raise Invalid("A new routine needs its `prompt`.")
        elif not request.name and (same := _same(tx, agent_id, text, reminder, timing)):
            return _view(tx, same, zones)
        else:
            routine_id = _add(tx, agent_id, request.name, call, text=text, reminder=reminder, **timing)
        if timing:
            _plan(tx, routine_id, zones, now)
        if on is not None:
            _switch(tx, tx.get(Routine, routine_id), on, zones, call)
        clock.rearm(sources, tx)
        return _view(tx, tx.get(Routine, routine_id), zones)

    return await sources.database.run(store)


def _same(tx: Transaction, agent_id: str, text: str, reminder: bool, timing: dict[str, Any]) -> Routine | None:
    """Asked for twice, it would fire twice."""
    query = select(Routine).filter_by(agent_id=agent_id, text=text, reminder=reminder, paused_by=None, **timing)
    return tx.first(query.limit(1))


def _add(tx: Transaction, agent_id: str, name: str | None, call: Call, **columns: object) -> str:
    unfinished = select(sa.func.count()).where(Routine.agent_id == agent_id, col(Routine.done_at).is_(None))
    if call.agent_id and tx.execute(unfinished).scalar_one() >= MOST_SET_BY_AN_AGENT:
        raise Conflict(f"You have {MOST_SET_BY_AN_AGENT} routines and reminders; remove one first.")
    routine_id = new_id()
    name = " ".join((name or routine_id).split())
    if "/" in name:
        raise Invalid("A routine's name cannot hold `/`; choose another.")
    named = {"name": name, "name_key": _key(name)}
    tx.insert(Routine, id=routine_id, agent_id=agent_id, zone="", since=0, runs=0, **named, **columns)
    return routine_id


@topic.handles(contract.SET_ROUTINE)
async def set_routine(sources: Sources, request: contract.SetRoutine, call: Call) -> RoutineView:
    return await _set(sources, request, call, request.prompt, reminder=False, on=request.on)


@topic.handles(contract.REMIND)
async def remind(sources: Sources, request: contract.Remind, call: Call) -> RoutineView:
    return await _set(sources, request, call, request.text, reminder=True)


async def _scope(sources: Sources, name: str | None, call: Call) -> str | None:
    return await own_agent_id(sources, name, call) if name else call.agent_id


async def _act(
    sources: Sources, request: OneRoutine, call: Call, action: Literal["run", "pause", "resume", "remove"]
) -> RoutineView:
    agent_id, zones = await _scope(sources, request.agent, call), await current(sources)

    def act(tx: Transaction) -> RoutineView:
        if not (found := _matching(tx, request.id, agent_id)):
            raise NotFound(f"There is no routine {request.id!r}; `backline routine list` shows them.")
        if len(found) > 1:
            raise Conflict(f"Several agents have a routine {request.id!r}; give its id, or the agent.")
        (routine,) = found
        clock.rearm(sources, tx)
        if action == "remove":
            _check_not_held(routine, call)
            tx.delete(Routine, routine.id)
            return _view(tx, routine, zones)
        if action == "run":
            clock.fire(sources, tx, found, time.time())
        elif routine.done_at:
            raise Conflict(f"{routine.name!r} has fired and is done; to use it again, give it a new time.")
        else:
            _switch(tx, routine, action == "resume", zones, call)
        return _view(tx, tx.get(Routine, routine.id), zones)

    return await sources.database.run(act)


@topic.handles(contract.RUN_ROUTINE)
async def run(sources: Sources, request: OneRoutine, call: Call) -> RoutineView:
    return await _act(sources, request, call, "run")


@topic.handles(contract.PAUSE_ROUTINE)
async def pause(sources: Sources, request: OneRoutine, call: Call) -> RoutineView:
    return await _act(sources, request, call, "pause")


@topic.handles(contract.RESUME_ROUTINE)
async def resume(sources: Sources, request: OneRoutine, call: Call) -> RoutineView:
    return await _act(sources, request, call, "resume")


@topic.handles(contract.REMOVE_ROUTINE)
async def remove(sources: Sources, request: OneRoutine, call: Call) -> RoutineView:
    return await _act(sources, request, call, "remove")


@topic.handles(contract.LIST_ROUTINES)
async def list_routines(sources: Sources, request: contract.ListRoutines, call: Call) -> Page[RoutineView]:
    agent_id, zones = await _scope(sources, request.agent, call), await clock.follow_zones(sources)
    start = request.position() or 0
    order = col(Routine.next_at).nulls_last(), col(Routine.done_at).desc().nulls_first(), col(Routine.id)
    query = select(Routine).order_by(*order).offset(start).limit(request.limit + 1)

    def read(tx: Transaction) -> Page[RoutineView]:
        rows = tx.all(query.where(Routine.agent_id == agent_id) if agent_id else query)
        items = [_view(tx, routine, zones) for routine in rows[: request.limit]]
        return Page(items=items, next=str(start + len(items)) if len(rows) > len(items) else None)

    return await sources.database.run(read)


@topic.handles(contract.PREVIEW)
async def preview(sources: Sources, request: contract.Preview, call: Call) -> Page[datetime]:
    zone = (await current(sources)).of(checked_tz(request.tz))
    return Page(items=await asyncio.to_thread(schedule.preview, request.cron, zone, request.after, request.count))


def forget(sources: Sources, tx: Transaction, before: Member | None, after: Member | None) -> None:
    if before and not after:
        tx.execute(sa.delete(Routine).where(col(Routine.agent_id) == before.id))


@topic.prunes
def prune(tx: Transaction, before: float) -> int:
    old = select(Routine.id).where(col(Routine.done_at) < before).limit(PRUNE_ROWS)
    return tx.execute(sa.delete(Routine).where(col(Routine.id).in_(old))).rowcount


@topic.examines
async def examine(sources: Sources) -> list[Check]:
    query = select(sa.func.count(col(Routine.next_at)), sa.func.min(Routine.next_at))
    pending, soonest = await sources.database.run(lambda tx: tx.execute(query).one())
    if not pending:
        return []
    if soonest < time.time() - OVERDUE_SECONDS:
        detail = f"One is overdue by {_distance(time.time() - soonest)}."
        return [Check(name="routines", ok=False, detail=detail, fix="`backline logs sources` has the cause.")]
    zones = await current(sources)
    return [Check(name="routines", ok=True, detail=f"{pending} pending; your zone is {zones.person} ({zones.source})")]
