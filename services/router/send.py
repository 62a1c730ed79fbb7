"""Accepting a message: store it once, and say what it waits for."""

import time

from sqlalchemy import bindparam
from sqlmodel import select

from services.router.context import Router
from services.router.directory import calling_agent, named_agent
from services.router.messages import shown_outcome, waiting_for
from services.router.queue import BY_ID, OWNER, Draft, enqueue
from services.router.tables import WAITING, Agent, Message
from shared.contracts.base import Call
from shared.contracts.messages import SEND, Receipt, Send
from shared.database import Transaction
from shared.errors import Conflict, Invalid, QueueFull
from shared.topic import Topic

topic = Topic[Router]()

_BY_KEY = select(Message).where(Message.sender == bindparam("sender"), Message.key == bindparam("key"))
_TWINS = select(Message).where(Message.digest == bindparam("digest"), WAITING)


@topic.handles(SEND)
async def send(router: Router, request: Send, call: Call) -> Receipt:
    draft = Draft(
        id=call.id,
        sender=call.agent_id or OWNER,
        key=request.key or call.id,
        raw_text=request.text,
        priority=request.priority,
        expires_in=request.expires,
    )
    # Nothing is awaited before this line, so messages are stored in the stream's order.
    agent, earlier = await router.database.run(lambda tx: _store(router, tx, request.to, draft, call))
    if earlier:
        condition = None if earlier.finished_at else waiting_for(agent, earlier.id, earlier.outcome, agent.condition)
        return Receipt(
            id=earlier.id, outcome="already_queued", condition=condition, to=agent.name, detail=earlier.outcome
        )
    if seen := await router.courier.first_answer(agent.id, draft.id):
        return Receipt(id=draft.id, outcome="stored", condition=seen.condition, to=agent.name)
    return Receipt(
        id=draft.id,
        outcome=shown_outcome(agent, "stored"),
        condition=waiting_for(agent, draft.id, "stored", agent.condition),
        to=agent.name,
        detail="It waits in the inbox." if agent.inbox_only else None,
    )


def _store(router: Router, tx: Transaction, to: str, draft: Draft, call: Call) -> tuple[Agent, Message | None]:
    """The recipient as it was, and the earlier message if this one repeats it."""
    if not draft.text:
        raise Invalid("The message is empty; give some text.")
    sender_name = calling_agent(tx, call).name if call.agent_id else OWNER
    agent = named_agent(tx, to, call)
    digest = draft.digest(agent)
    if earlier := tx.first(_BY_KEY, sender=draft.sender, key=draft.key):
        if earlier.digest != digest:
            raise Conflict(f"That key was used for another message, {earlier.id}; give each its own key.")
        return agent, tx.first(BY_ID, id=earlier.same_as or earlier.id)
    for twin in tx.all(_TWINS, digest=digest) if agent.waiting else ():
        if waiting_for(agent, twin.id, twin.outcome, agent.condition) not in ("ready", "restored"):
            # The key is kept, or its retry would be stored anew once the twin had been delivered.
            repeat = {"outcome": "already_queued", "same_as": twin.id, "finished_at": time.time()}
            tx.insert(Message, **draft.row(agent, sender_name) | repeat)
            return agent, twin
    if agent.waiting >= router.settings.messages_max_queue_depth:
        raise QueueFull(
            f"{agent.waiting} messages already wait for {agent.name}, which is the limit; "
            "let it catch up, cancel some, or raise messages.max_queue_depth."
        )
    enqueue(router, tx, agent, draft, sender_name)
    return agent, None
