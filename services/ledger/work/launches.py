"""Backline's own agents: a session for each launch, and a reminder when one has lost its context."""

import asyncio
from functools import partial

from sqlmodel import col, select

from services.ledger.context import Ledger
from services.ledger.work import claims, sessions
from services.ledger.work.actors import Actor
from services.ledger.work.tables import Claim, Session, Task
from services.ledger.work.wording import one_line, quoted, since, some, task_words
from shared.contracts.base import Call
from shared.contracts.presence import REMIND, Forgot, Reminder, ReminderMissed
from shared.database import Transaction
from shared.errors import NotFound, TryLater
from shared.team import Member
from shared.topic import Topic

topic = Topic[Ledger]()

TASKS_NAMED, FILES_NAMED = 5, 20


def follow(ledger: Ledger, tx: Transaction, before: Member | None, after: Member | None) -> None:
    """A launch ends when its host has seen its process go, so that is as certain as a reaping needs."""
    member = after or before
    assert member
    actor = Actor(ledger, tx, member.id)
    session = actor.active_session()
    was, now = before and before.launch_id, after and after.launch_id
    if session and (not after or (was and was != now)):
        sessions.end(actor, session, "reaped")
    elif session:
        facts = actor.facts()
        tx.update(Session, session.id, **facts | {"ids": session.ids | facts["ids"]})
    if now and now != was:
        tx.after_commit(lambda session: ledger.spawn(_greet(ledger, session)), actor.session)


async def _greet(ledger: Ledger, session: Session) -> None:
    for _ in range(10):
        try:
            facts = await sessions.describe(ledger, session)
        except NotFound:
            return
        except TryLater:
            await asyncio.sleep(1)
            continue
        if facts.resumed:
            forgot = Forgot(agent_id=session.holder, launch_id=session.launch_id or "", resumed=True)
            await ledger.database.run(partial(_reminder if facts.reminded_by_hook else _send, ledger, forgot))
        return


@topic.handles(REMIND)
async def remind(ledger: Ledger, request: Forgot, call: Call) -> Reminder:
    if (text := await ledger.database.run(partial(_reminder, ledger, request))) is None:
        raise TryLater("The ledger has not heard of that launch.")
    return Reminder(text=text)


@topic.consumes(ReminderMissed)
def missed(ledger: Ledger, tx: Transaction, event: ReminderMissed) -> None:
    _send(ledger, Forgot(**dict(event)), tx)


def _send(ledger: Ledger, forgot: Forgot, tx: Transaction) -> None:
    if text := _reminder(ledger, forgot, tx):
        Actor(ledger, tx, forgot.agent_id).tell(forgot.agent_id, text, in_turn=True)


def _reminder(ledger: Ledger, forgot: Forgot, tx: Transaction) -> str | None:
    """None unless that launch is the agent's present one."""
    actor = Actor(ledger, tx, forgot.agent_id)
    if not actor.member or actor.member.launch_id != forgot.launch_id:
        return None
    if not (session := actor.active_session()):
        return ""
    if forgot.resumed:
        _take_back(actor)
    held = select(Task).where(Task.session_id == session.id, Task.status == "active")
    lines = [
        f"You hold {task_words(task)} of plan {task.plan_id}, {since(task.since)}."
        + (f" Its notes end: {quoted(task.notes[-200:])}" if task.notes else "")
        + (f" Its issue: {one_line(task.issue_url)}" if task.issue_url else "")
        for task in tx.all(held.order_by(col(Task.since).desc()).limit(TASKS_NAMED))
    ]
    if files := claims.live(actor, col(Claim.session_id) == session.id):
        lines.append(f"You have claimed {some([claim.path for claim in reversed(files)], FILES_NAMED)}.")
    return "\n".join(["A reminder from Backline's ledger.", *lines]) if lines else ""


def _take_back(actor: Actor) -> None:
    """A resumed conversation carries on with whatever its last session held and nobody has taken over."""
    earlier = select(Session).where(Session.holder == actor.holder, Session.seq < actor.session.seq)
    last = actor.tx.first(earlier.order_by(col(Session.seq).desc()).limit(1))
    if last and last.status == "reaped":
        for task in actor.tx.all(select(Task).where(Task.session_id == last.id, Task.status == "active")):
            actor.tx.update(Task, task.id, session_id=actor.session.id)
        claims.inherit(actor, claims.OF_A_SESSION, last.id)
