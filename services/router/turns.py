"""Following each agent's turns in its timeline, for the services that act when one begins or ends."""

from typing import Literal

from sqlmodel import func, select

from services.router import hops, queue, timeline
from services.router.context import Router
from services.router.tables import WAITING, Agent, Message, Turn
from services.router.threads import reporting
from shared.contracts.terminal import Note, Noted
from shared.contracts.threads import without_references
from shared.contracts.turns import CUT_OFF, FAILED, OWN_PROMPT, WORDLESS, Edited, TurnBegan, TurnEnded
from shared.database import Transaction
from shared.topic import Topic

topic = Topic[Router]()

TYPED = ""
ALERT_CHARACTERS = 4000


@topic.consumes(Noted)
def noted(router: Router, tx: Transaction, event: Noted) -> None:
    if not (agent := tx.find(Agent, event.agent_id)):
        return
    prompts = [each.ref for each in event.notes if each.kind == "prompt"]
    begun = 0
    for note in event.notes:
        note.text = without_references(note.text) if note.kind == "prompt" and note.ref else note.text
        timeline.record(router, tx, agent.id, note)
        if note.kind == "prompt":
            begun += 1
            _began(router, tx, agent, note)
        elif note.kind in ("reply", "no_reply"):
            _ended(router, tx, agent, note, prompts[begun] if begun < len(prompts) else None)


def _message(tx: Transaction, agent: Agent, answering: str) -> Message | None:
    message = tx.first(queue.BY_ID, id=answering)
    return message if message and message.agent_id == agent.id else None


def _is_the_persons(answering: str, message: Message | None) -> bool:
    return message.sender == queue.OWNER if message else answering == TYPED


def _began(router: Router, tx: Transaction, agent: Agent, prompt: Note) -> None:
    answering = prompt.ref or (OWN_PROMPT if prompt.text.lstrip().startswith(OWN_PROMPT) else TYPED)
    if not tx.update(Turn, agent.id, answering=answering):
        tx.insert(Turn, agent_id=agent.id, hop=0, began_at=prompt.at, worked=False, answering=answering)
    if answering == TYPED:
        hops.start_again(tx, agent.id, prompt.at, by_person=True)
    message = _message(tx, agent, answering)
    by_person = _is_the_persons(answering, message)
    via = (message.via or reporting.routine_behind(tx, message)) if message else None
    reporting.turn_began(tx, agent, by_person)
    router.outbox.add(
        tx, TurnBegan(agent_id=agent.id, message_id=prompt.ref, by_person=by_person, via=via, at=prompt.at)
    )


def _ended(router: Router, tx: Transaction, agent: Agent, ending: Note, next_id: str | None) -> None:
    turn = tx.find(Turn, agent.id)
    if not turn or turn.answering is None:
        return
    tx.update(Turn, agent.id, answering=None)
    hops.look_for_work(router, tx, agent)
    message = _message(tx, agent, turn.answering)
    state: Literal["completed", "failed", "interrupted"] = "completed"
    if ending.kind == "no_reply" and ending.text != WORDLESS:
        state = "failed" if ending.text.startswith(FAILED) else "interrupted"
    queued = select(func.count()).where(Message.agent_id == agent.id, WAITING, Message.outcome == "stored")
    queued = queued.where(Message.id != turn.answering)  # A quick turn can end before its delivery is reported.
    # Notes come late, so a message that waited for this turn may have left the queue by now.
    following = _message(tx, agent, next_id) if next_id else None
    has_left = bool(following and following.finished_at and following.created_at <= ending.at)
    event = TurnEnded(
        agent_id=agent.id,
        message_id=message.id if message else None,
        by_person=_is_the_persons(turn.answering, message),
        via=message.via if message else None,
        state=state,
        cut_off=ending.kind == "no_reply" and ending.text == CUT_OFF,
        text=ending.text.removeprefix(FAILED) if state == "failed" else ending.text,
        waiting=has_left + (agent.waiting if agent.waiting > 100 else tx.execute(queued).scalar_one()),
        at=ending.at,
    )
    brief = event.model_copy(update={"text": event.text[:ALERT_CHARACTERS]})
    router.outbox.add(tx, reporting.turn_ended(router, tx, agent, message, brief))
    if message and queue.is_from_telegram(message):
        router.outbox.add(tx, event, "sources")


@topic.consumes(Edited)
def edited(router: Router, tx: Transaction, event: Edited) -> None:
    if tx.find(Agent, event.agent_id):
        hops.start_again(tx, event.agent_id, event.at)
        router.outbox.add(tx, event, "ledger")
