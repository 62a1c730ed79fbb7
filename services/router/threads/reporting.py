"""A launched thread tells its launcher of each turn's end. That is stored with the end itself, so it happens once."""

import time

import sqlalchemy as sa
from sqlmodel import col, select

from services.router import queue
from services.router.context import Router
from services.router.tables import Agent, Message, Turn
from services.router.threads import finding, laws, seams
from services.router.threads.tables import Sleeper, Thread, Unsettled
from shared.contracts.turns import TurnEnded
from shared.database import Transaction
from shared.ids import new_id

KEY = "thread-report:"
SUMMARY_CHARACTERS = 200
LAST = (
    f"That was its {laws.MAX_STREAK}th turn in a row for you with no word from the owner, so its reports end here. "
    "Tell the owner where things stand."
)


def routine_behind(tx: Transaction, message: Message | None) -> str | None:
    """A report carries on the routine that launched its thread, so that its turn may send the digest."""
    if message and message.key.startswith(KEY) and (thread := tx.find(Thread, message.sender)):
        return thread.routine
    return message.via if message and (message.via or "").startswith("routine") else None


def turn_began(tx: Transaction, agent: Agent, by_person: bool) -> None:
    tx.delete(Unsettled, agent.id)
    if by_person:
        launched = select(Sleeper.agent_id).where(Sleeper.maker_id == agent.id)
        tx.execute(sa.update(Thread).where(col(Thread.agent_id).in_(launched), col(Thread.streak) > 0).values(streak=0))


def turn_ended(router: Router, tx: Transaction, agent: Agent, message: Message | None, event: TurnEnded) -> TurnEnded:
    """Returns the event, with its threads that still work counted among what it waits for."""
    if sleeper := tx.find(Sleeper, agent.id):
        summary = laws.one_line(event.text, SUMMARY_CHARACTERS) if event.state == "completed" else sleeper.summary
        idle_since = sleeper.idle_since and time.time()
        tx.update(Sleeper, agent.id, summary=summary, ending=event.state, active_at=event.at, idle_since=idle_since)
        if thread := tx.find(Thread, agent.id):
            _thread_turn_ended(router, tx, thread, sleeper.maker_id, message, event)
    if ((working := _working_for(tx, agent.id)) or event.waiting) and event.state == "completed":
        tx.put(Unsettled, agent.id, ending=event.model_dump_json())
    return event.model_copy(update={"waiting": event.waiting + working})


def _thread_turn_ended(
    router: Router, tx: Transaction, thread: Thread, launcher_id: str | None, message: Message | None, event: TurnEnded
) -> None:
    by: laws.Starter = "launcher" if message and message.sender == launcher_id else "other"
    written = select(Message).where(
        Message.sender == thread.agent_id,
        Message.agent_id == launcher_id,
        Message.created_at > thread.turn_ended_at,
        ~col(Message.key).startswith(KEY),
    )
    is_task = thread.kind == "task"
    verdict = laws.judge_turn(
        reports=thread.reports,
        streak=thread.streak,
        by="person" if event.by_person else by,
        state=event.state,
        wrote=not is_task and tx.first(written.limit(1)) is not None,
        hushed=thread.hushed,
    )
    # A task that has handed part of its work on has no result yet.
    unfinished = is_task and event.state == "completed" and bool(event.waiting or _working_for(tx, thread.agent_id))
    if verdict.report and (verdict.last or not unfinished):
        text = laws.cut(event.text, laws.REPORT_BYTES)
        notes = ["Use thread_read for the rest."] * (text != event.text) + [LAST] * verdict.last
        _report(router, tx, thread, event.state, "\n\n".join([text, *notes]))
    done = is_task and event.state == "completed" and not unfinished
    tx.update(
        Thread,
        thread.agent_id,
        streak=verdict.streak,
        reports=thread.reports and not done,
        hushed=False,
        routine=None if event.by_person else thread.routine,
        for_person=thread.for_person or event.by_person,
        turn_ended_at=time.time(),
    )
    if thread.kind == "aside":
        seams.stir(tx, thread.agent_id, removing=True, archived=True)
    if thread.branch:
        tx.after_commit(seams.BRANCHINGS.announce)
    settle_above(router, tx, thread.agent_id)


def pass_on(router: Router, tx: Transaction, agent_id: str, state: str, text: str) -> None:
    """News that cannot wait for the end of a turn."""
    if (thread := tx.find(Thread, agent_id)) and thread.reports and thread.streak < laws.MAX_STREAK:
        _report(router, tx, thread, state, laws.cut(text, laws.REPORT_BYTES))


def asked(router: Router, tx: Transaction, agent_id: str, question: str) -> None:
    pass_on(router, tx, agent_id, "waits for an answer", f"Only the owner can give it, and has been asked.\n{question}")


def _report(router: Router, tx: Transaction, thread: Thread, state: str, text: str) -> None:
    agent, launcher_id = tx.get(Agent, thread.agent_id), tx.get(Sleeper, thread.agent_id).maker_id
    if launcher_id and (launcher := tx.find(Agent, launcher_id)):
        # It goes back to the launcher's own depth: a report neither deepens an exchange nor starts it again.
        hop = max(turn.room_hop - 1, 0) if (turn := tx.find(Turn, agent.id)) else 0
        report_id, heading = new_id(), f'{thread.kind.title()} "{thread.title}" ({agent.id}): {state}.'
        draft = queue.Draft(report_id, agent.id, KEY + report_id, f"{heading}\n\n{text}", hop=hop)
        queue.enqueue(router, tx, launcher, draft, agent.name)


def _working_for(tx: Transaction, agent_id: str) -> int:
    if not tx.first(select(Sleeper).where(Sleeper.maker_id == agent_id).limit(1)):
        return 0
    return sum(agent_id in finding.makers_of(tx, thread.agent_id) for thread in finding.working_threads(tx))


def settle_above(router: Router, tx: Transaction, agent_id: str) -> None:
    for maker_id in finding.makers_of(tx, agent_id):
        settle(router, tx, maker_id)


def settle(router: Router, tx: Transaction, agent_id: str) -> None:
    """When its last thread or queued message goes with no turn to follow, the end of the one before is told again."""
    unsettled, agent = tx.find(Unsettled, agent_id), tx.find(Agent, agent_id)
    if unsettled and agent and not agent.waiting and not _working_for(tx, agent_id):
        tx.delete(Unsettled, agent_id)
        ending = TurnEnded.model_validate_json(unsettled.ending)
        router.outbox.add(tx, ending.model_copy(update={"waiting": 0, "at": time.time()}))


def turn_follows(tx: Transaction, agent_id: str) -> None:
    """A message has been delivered, and word of its prompt may come later."""
    tx.delete(Unsettled, agent_id)
