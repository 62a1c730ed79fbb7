"""Whose clock a routine follows, and asking the person to change theirs."""

import time
import warnings
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo

import sqlalchemy as sa
from sqlmodel import col, select

from services.sources.context import Sources
from services.sources.routines.tables import ZoneAsk
from shared.contracts import routines as contract
from shared.contracts.asks import AskAnswered, Asked, AskPerson, AskSettled
from shared.contracts.base import Call
from shared.contracts.routines import RoutineSettings, ZoneSource, ZoneView
from shared.contracts.settings import SET_SETTING, SetSetting
from shared.contracts.turns import MessageArrived
from shared.database import Transaction
from shared.ids import new_id
from shared.team import Member
from shared.topic import Topic
from shared.zones import named_zone

topic = Topic[Sources]()

FOLLOWED = ("person", "machine")


@dataclass(frozen=True)
class Zones:
    person: ZoneInfo
    machine: ZoneInfo
    source: ZoneSource

    def of(self, tz: str) -> ZoneInfo:
        return self.person if tz == "person" else self.machine if tz == "machine" else ZoneInfo(tz)


def checked_tz(typed: str) -> str:
    return typed.lower() if typed.lower() in FOLLOWED else named_zone(typed).key


def chosen(settings: RoutineSettings, system: ZoneInfo | None) -> Zones:
    known = ZoneInfo(settings.tz_machine) if settings.tz_machine else system
    machine = known or ZoneInfo("UTC")
    if settings.person_tz:
        return Zones(ZoneInfo(settings.person_tz), machine, "person.tz")
    if settings.person_tz_device:
        return Zones(ZoneInfo(settings.person_tz_device), machine, "person.tz.device")
    return Zones(machine, machine, "tz.machine" if known else "default")


def _system_zone() -> ZoneInfo | None:
    """Read afresh, as a laptop's changes when it travels."""
    import tzlocal

    with warnings.catch_warnings(action="ignore"), suppress(LookupError, ValueError, OSError):
        zone: ZoneInfo = tzlocal.reload_localzone()
        return zone
    return None


async def current(sources: Sources) -> Zones:
    await sources.need_settings()
    return chosen(sources.settings, _system_zone())


@topic.handles(contract.CHOOSE_ZONE)
async def choose_zone(sources: Sources, request: contract.ChooseZone, call: Call) -> ZoneView:
    zones, ask_id = await current(sources), None
    wanted = named_zone(request.tz) if request.tz else None
    if wanted and not call.agent_id:
        await sources.bus.call(SET_SETTING, SetSetting(key="person.tz", value=wanted.key))
        zones = Zones(wanted, zones.machine, "person.tz")
    elif wanted and (agent_id := call.agent_id) and wanted.key != str(zones.person):
        ask_id = await sources.database.run(lambda tx: _ask(sources, tx, agent_id, wanted.key, str(zones.person)))
    now = datetime.fromtimestamp(int(time.time()), zones.person)
    return ZoneView(tz=str(zones.person), source=zones.source, now=now, id=ask_id)


def _ask(sources: Sources, tx: Transaction, agent_id: str, tz: str, present: str) -> str:
    if earlier := tx.first(select(ZoneAsk).where(ZoneAsk.agent_id == agent_id)):
        if earlier.tz == tz:
            return earlier.id
        tx.delete(ZoneAsk, earlier.id)
        sources.outbox.add(tx, AskSettled(ask_id=earlier.id, agent_id=agent_id, outcome="replaced", at=time.time()))
    tx.insert(ZoneAsk, id=(ask_id := new_id()), agent_id=agent_id, tz=tz)
    text = f"Change your time zone from {present} to {tz}? Routines and reminders follow it."
    asked = Asked(kind="permission", text=text, options=[], choices=["approve", "deny"])
    sources.outbox.add(
        tx, AskPerson(ask_id=ask_id, agent_id=agent_id, asked=asked, answer_to=sources.name, at=time.time())
    )
    return ask_id


@topic.consumes(AskAnswered)
def answered(sources: Sources, tx: Transaction, event: AskAnswered) -> None:
    if not (ask := tx.find(ZoneAsk, event.ask_id)):
        return
    tx.delete(ZoneAsk, ask.id)
    if approved := event.choice == "approve":
        sources.outbox.add(tx, contract.ZoneChosen(tz=ask.tz))
    text = f"The owner {'changed' if approved else 'declined to change'} their time zone to {ask.tz}."
    sources.outbox.add(
        tx, MessageArrived(id=new_id(), agent_id=ask.agent_id, sender="hub", key=ask.id, via=None, text=text)
    )


def forget(sources: Sources, tx: Transaction, before: Member | None, after: Member | None) -> None:
    if before and not after:
        tx.execute(sa.delete(ZoneAsk).where(col(ZoneAsk.agent_id) == before.id))
