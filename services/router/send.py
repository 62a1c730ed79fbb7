"""Accepting a message: store it once, and say what it waits for."""

import asyncio
import time

from sqlalchemy import bindparam
from sqlmodel import select

from services.router import hops, steering
from services.router.context import Router
from services.router.directory import calling_agent, named_agent
from services.router.messages import shown_outcome, waiting_for
from services.router.queue import BY_ID, OWNER, TOO_DEEP, TOO_DEEP_DETAIL, Draft, enqueue
from services.router.tables import WAITING, Agent, Message
from services.router.tags import tagged
from services.router.threads import giving, mentions
from shared.contracts.base import Call, Page
from shared.contracts.messages import BROADCAST, MAX_STEER_CHARACTERS, SEND, Broadcast, Receipt, Send, Sending
from shared.database import Transaction
from shared.errors import Conflict, Invalid, QueueFull, TooLarge
from shared.topic import Topic

topic = Topic[Router]()

BY_KEY = select(Message).where(Message.sender == bindparam("sender"), Message.key == bindparam("key"))
_TWINS = select(Message).where(Message.digest == bindparam("digest"), WAITING)


@topic.handles(SEND)
async def send(router: Router, request: Send, call: Call) -> Receipt:
    draft = _draft(request, call)
    if giving.is_command(draft):
        return await giving.by_message(router, request.to, draft, call)

    def accept(tx: Transaction) -> tuple[Agent, Message | None]:
        agent = named_agent(tx, request.to, call)
        named = mentions.prepare(tx, agent, draft)
        if not (earlier := store(router, tx, agent, draft, call)):
            mentions.follow_up(router, tx, agent, draft, named)
        return agent, earlier

    # Nothing is awaited before this line, so messages are stored in the stream's order.
    return await _receipt(router, draft, *await router.database.run(accept))


@topic.handles(BROADCAST)
async def broadcast(router: Router, request: Broadcast, call: Call) -> Page[Receipt]:
    """All of the copies are stored, or none."""
    draft = _draft(request, call)

    def accept(tx: Transaction) -> list[tuple[Draft, Agent, Message | None]]:
        copies = [(draft.copy_for(agent), agent) for agent in tagged(tx, request.tag, call)]
        return [(copy, agent, store(router, tx, agent, copy, call)) for copy, agent in copies]

    stored = await router.database.run(accept)
    return Page(items=await asyncio.gather(*(_receipt(router, *each) for each in stored)))


def _draft(request: Sending, call: Call) -> Draft:
    if request.steer and (request.priority or request.expires):
        raise Invalid("A steer is never queued, so it has no priority or expiry; leave those out.")
    if request.steer and len(request.text) > MAX_STEER_CHARACTERS:
        raise TooLarge(
            f"A steer holds {MAX_STEER_CHARACTERS:,} characters at most; shorten it, or send it as a message."
        )
    return Draft(
        id=call.id,
        sender=call.agent_id or OWNER,
        key=request.key or call.id,
        raw_text=request.text,
        priority=request.priority,
        expires_in=request.expires,
        steer=request.steer,
    )


async def _receipt(router: Router, draft: Draft, agent: Agent, earlier: Message | None) -> Receipt:
    """`agent` is as it was before the message."""
    if earlier and earlier.outcome == TOO_DEEP:
        return Receipt(id=earlier.id, outcome="held", condition="hop_limit", to=agent.name, detail=TOO_DEEP_DETAIL)
    if earlier:
        condition = (
            None
            if earlier.finished_at
            else waiting_for(agent, earlier.id, earlier.outcome, agent.condition, draft.sender)
        )
        return Receipt(
            id=earlier.id, outcome="already_queued", condition=condition, to=agent.name, detail=earlier.outcome
        )
    if draft.steer:
        await steering.offer(router, draft.id)
        steer = await router.database.run(lambda tx: tx.all(BY_ID, id=draft.id)[0])
        outcome = shown_outcome(agent, steer.outcome)
        return Receipt(id=draft.id, outcome=outcome, condition=None, to=agent.name, detail=steer.detail)
    if hops.is_too_deep(router, draft.hop):
        return Receipt(id=draft.id, outcome="held", condition="hop_limit", to=agent.name, detail=TOO_DEEP_DETAIL)
    if seen := await router.courier.first_answer(agent.id, draft.id):
        return Receipt(id=draft.id, outcome="stored", condition=seen.condition, to=agent.name)
    last_known = "unknown" if router.courier.finds_away(agent.id) else agent.condition
    return Receipt(
        id=draft.id,
        outcome=shown_outcome(agent, "stored"),
        condition=waiting_for(agent, draft.id, "stored", last_known, draft.sender),
        to=agent.name,
        detail="It waits in the inbox." if agent.inbox_only else None,
    )


def store(router: Router, tx: Transaction, agent: Agent, draft: Draft, call: Call) -> Message | None:
    """Returns the earlier message, if this one repeats it."""
    if not draft.text:
        raise Invalid("The message is empty; give some text.")
    sender_name = calling_agent(tx, call).name if call.agent_id else OWNER
    draft.hop = hops.next_hop(tx, call.agent_id) if call.agent_id else 0
    digest = draft.digest(agent)
    if earlier := tx.first(BY_KEY, sender=draft.sender, key=draft.key):
        if earlier.digest != digest:
            raise Conflict(f"That key was used for another message, {earlier.id}; give each its own key.")
        return tx.first(BY_ID, id=earlier.same_as or earlier.id)
    if draft.steer:
        steering.store(router, tx, agent, draft, sender_name)
        return None
    for twin in tx.all(_TWINS, digest=digest) if agent.waiting else ():
        wait = waiting_for(agent, twin.id, twin.outcome, agent.condition, draft.sender)
        if hops.is_too_deep(router, draft.hop) if wait == "hop_limit" else wait not in ("ready", "restored"):
            # The key is kept, or its retry would be stored anew once the twin had been delivered.
            repeat = {"outcome": "already_queued", "same_as": twin.id, "finished_at": time.time()}
            tx.insert(Message, **draft.row(agent, sender_name) | repeat)
            return twin
    if agent.waiting >= router.settings.messages_max_queue_depth:
        raise QueueFull(
            f"{agent.waiting} messages already wait for {agent.name}, which is the limit; "
            "let it catch up, cancel some, or raise messages.max_queue_depth."
        )
    enqueue(router, tx, agent, draft, sender_name)
    return None
