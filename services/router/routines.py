"""Routines that have fired become messages, and reminders become alerts."""

import json

import sqlalchemy as sa
from sqlmodel import col, select

from services.router import feed, queue, settings, timeline
from services.router.context import Router
from services.router.sanitise import without_controls
from services.router.tables import Agent, Message, Setting
from shared.contracts.base import Call
from shared.contracts.notify import ReminderCameDue
from shared.contracts.routines import RoutinesFired, Run, ZoneChosen
from shared.contracts.settings import SetSetting
from shared.contracts.terminal import Note
from shared.database import Transaction
from shared.ids import new_id
from shared.topic import Topic

topic = Topic[Router]()

_LAST_RUN = select(Message).where(Message.sender == sa.bindparam("sender")).order_by(col(Message.key).desc()).limit(1)


@topic.consumes(RoutinesFired)
def fired(router: Router, tx: Transaction, event: RoutinesFired) -> None:
    for run in event.runs:
        if not (agent := tx.find(Agent, run.agent_id)):
            continue
        if run.reminder:
            _remind(router, tx, agent, run, event.at)
        else:
            _prompt(router, tx, agent, run)


def _prompt(router: Router, tx: Transaction, agent: Agent, run: Run) -> None:
    sender, key = f"routine:{run.routine_id}", f"{run.number:010}"
    last = tx.first(_LAST_RUN, sender=sender)
    if last and not last.finished_at:
        feed.record(router, tx, "routine.skipped", agent, f"The last run of {run.name} still waits.", last.id)
    elif not last or last.key < key:
        queue.enqueue(
            router, tx, agent, queue.Draft(new_id(), sender, key, run.text, via=f"routine {run.name}"), sender
        )


def _remind(router: Router, tx: Transaction, agent: Agent, run: Run, at: float) -> None:
    text = without_controls(run.text)
    timeline.record(router, tx, agent.id, Note(at=at, kind="reminder", text=text, ref=run.routine_id))
    which = run.routine_id + (f"-{run.number}" if run.number > 1 else "")
    router.outbox.add(tx, ReminderCameDue(id=which, agent_id=agent.id, text=text, at=at))


@topic.consumes(ZoneChosen)
def zone_chosen(router: Router, tx: Transaction, event: ZoneChosen) -> None:
    async def tell_the_services() -> None:
        await settings.set_setting(router, SetSetting(key="person.tz", value=event.tz), Call())

    tx.put(Setting, "person.tz", value=json.dumps(event.tz))
    tx.after_commit(lambda: router.spawn(tell_the_services()))
