"""Looking at messages, and cancelling or resending one."""

import time
from collections.abc import Sequence
from typing import cast

from sqlmodel import col, delete, select

from services.router import feed, queue
from services.router.context import Router
from services.router.directory import live_statuses, named_agent
from services.router.tables import WAITING, Agent, Body, Feed, Message
from services.router.threads import reporting
from shared.contracts import messages as contract
from shared.contracts.alerts import AlertsCleared
from shared.contracts.base import Call, Page, moment
from shared.contracts.messages import MessageView, OneMessage, Outcome, Step, Wait
from shared.database import Transaction
from shared.errors import Conflict, NotAllowed, NotFound
from shared.topic import PRUNE_ROWS, Topic

topic = Topic[Router]()

MAX_WAITS_TRACED = 100


def waiting_for(agent: Agent, message_id: str, outcome: str, condition: str, sender: str) -> Wait:
    if outcome == queue.TOO_DEEP:
        return "hop_limit"
    if outcome == "held":
        return "restored"
    if agent.held_by:
        return "unconfirmed_delivery"
    if queue.is_paused(agent):
        return "paused" if agent.paused else "restarting"
    if agent.spent_until and sender not in queue.FROM_THE_PERSON:
        return "over_budget"
    if condition == "ready" and agent.offered_id not in (None, message_id):
        return "agent_working"  # The message ahead of it is about to start a turn.
    return cast(Wait, condition)


def shown_outcome(agent: Agent | None, outcome: str) -> Outcome:
    held = outcome == queue.TOO_DEEP or (agent and agent.held_by and outcome == "stored")
    return "held" if held else cast(Outcome, outcome)


def visible_message(tx: Transaction, message_id: str, call: Call) -> Message:
    message = tx.first(queue.BY_ID, id=message_id)
    if not message or call.agent_id not in (None, message.sender, message.agent_id):
        raise NotFound(f"There is no message {message_id!r}; `backline queue` lists the waiting ones.")
    return message


async def views(router: Router, messages: Sequence[Message]) -> list[MessageView]:
    def read(tx: Transaction) -> tuple[dict[str, Agent], list[str]]:
        agents = {agent_id: tx.find(Agent, agent_id) for agent_id in {each.agent_id for each in messages}}
        senders = [queue.sender_name(tx, message) for message in messages]
        return {agent_id: agent for agent_id, agent in agents.items() if agent}, senders

    agents, senders = await router.database.run(read)
    awaited = {message.agent_id for message in messages if not message.finished_at} & agents.keys()
    statuses = await live_statuses(router, [agents[agent_id] for agent_id in awaited])

    def view(message: Message, sender: str) -> MessageView:
        agent = agents.get(message.agent_id)
        waits = agent and not message.finished_at
        return MessageView(
            id=message.id,
            outcome=shown_outcome(agent, message.outcome),
            condition=waiting_for(agent, message.id, message.outcome, statuses[agent.id].condition, message.sender)
            if agent and waits
            else None,
            to=agent.name if agent else message.agent_name,
            detail=message.detail,
            sender=sender,
            priority=message.rank == queue.PRIORITY,
            preview=message.preview,
            created_at=moment(message.created_at),
            expires_at=moment(message.expires_at) if message.expires_at else None,
        )

    return list(map(view, messages, senders))


async def _view(router: Router, message: Message) -> MessageView:
    return (await views(router, [message]))[0]


@topic.handles(contract.GET_MESSAGE)
async def get_message(router: Router, request: contract.GetMessage, call: Call) -> MessageView:
    def has_left(message: Message) -> bool:
        return message.outcome not in ("stored", "offered")

    message = await feed.until(router, lambda tx: visible_message(tx, request.id, call), has_left, request.wait)
    return await _view(router, message)


@topic.handles(contract.LIST_MESSAGES)
async def list_messages(router: Router, request: contract.ListMessages, call: Call) -> Page[MessageView]:
    def read(tx: Transaction) -> Sequence[Message]:
        query = select(Message).where(WAITING, Message.seq > (request.position() or 0))
        if request.to:
            query = query.where(Message.agent_id == named_agent(tx, request.to, call).id)
        if call.agent_id:
            query = query.where((Message.sender == call.agent_id) | (Message.agent_id == call.agent_id))
        return tx.all(query.order_by(col(Message.seq)).limit(request.limit + 1))

    rows = await router.database.run(read)
    page = rows[: request.limit]
    return Page(items=await views(router, page), next=str(page[-1].seq) if len(rows) > len(page) else None)


@topic.handles(contract.TRACE)
async def trace(router: Router, request: OneMessage, call: Call) -> contract.Trace:
    def read(tx: Transaction) -> tuple[Message, list[Feed]]:
        message = visible_message(tx, request.id, call)
        states = select(Feed).where(Feed.agent_id == message.agent_id, Feed.kind == "agent.state")
        states = states.order_by(col(Feed.at).desc())
        staged = [at for at, step, _ in message.steps if step == "staged" and message.finished_at]
        until = max(staged, default=message.finished_at or time.time())
        during = states.where(Feed.at > message.created_at, Feed.at <= until).limit(MAX_WAITS_TRACED)
        return message, [*tx.all(states.where(Feed.at <= message.created_at).limit(1)), *tx.all(during)]

    message, states = await router.database.run(read)
    view = await _view(router, message)
    steps = [(message.created_at, "stored", f"from {view.sender}"), *message.steps]
    for state in states:
        if not (state.detail or "").startswith("ready"):
            steps.append((max(state.at, message.created_at), "waiting", state.detail))
    steps.sort(key=lambda step: step[0])
    if view.outcome != message.outcome:
        steps.append(
            (time.time(), "held", message.detail or "An earlier delivery is uncertain; see `backline status`.")
        )
    return contract.Trace(
        **dict(view), steps=[Step(at=moment(at), step=step, detail=detail) for at, step, detail in steps]
    )


def _check_may_release(message: Message, call: Call) -> None:
    if call.agent_id not in (None, message.agent_id):
        raise NotAllowed("Only the owner or the receiving agent can say what became of an uncertain message.")


@topic.handles(contract.CANCEL)
async def cancel(router: Router, request: OneMessage, call: Call) -> MessageView:
    def cancellable(tx: Transaction) -> Message:
        message = visible_message(tx, request.id, call)
        if message.outcome == "offered":
            raise Conflict(f"{message.id} is a steer, and may be taken at any moment; send a correction.")
        if message.outcome == "failed":
            router.outbox.add(tx, AlertsCleared(agent_id=message.agent_id, kinds=["failed_delivery"]))
        elif message.finished_at and message.outcome != "cancelled":
            raise Conflict(f"{message.id} cannot be cancelled: it is already {message.outcome}.")
        if message.outcome == "uncertain":
            _check_may_release(message, call)
        return message

    def cancelled(tx: Transaction) -> Message:
        if not (message := cancellable(tx)).finished_at:
            by = tx.get(Agent, call.agent_id).name if call.agent_id else "the owner"
            queue.finish(router, tx, message, "cancelled", f"Cancelled by {by}.")
            reporting.settle(router, tx, message.agent_id)
        return tx.get(Message, message.seq)

    message = await router.database.run(cancellable)
    if not message.finished_at:
        message = await queue.withdraw(router, message.agent_id, [message.id], cancelled)
    return await _view(router, message)


@topic.handles(contract.RESEND)
async def resend(router: Router, request: OneMessage, call: Call) -> MessageView:
    def requeue(tx: Transaction) -> Message:
        message = visible_message(tx, request.id, call)
        if message.outcome == queue.TOO_DEEP:
            raise Conflict(f"{message.id} is held by the hop bound; the owner can run `backline queue release`.")
        if message.outcome not in ("uncertain", "held"):
            raise Conflict(f"{message.id} is {message.outcome}; only an uncertain or restored one can be resent.")
        _check_may_release(message, call)
        agent = tx.get(Agent, message.agent_id)
        steps = [*message.steps, (time.time(), "resent", None)]
        tx.update(Message, message.seq, outcome="stored", detail=None, attempt=message.attempt + 1, steps=steps)
        feed.record(router, tx, "message.resent", agent, message_id=message.id)
        if agent.held_by == message.id:
            queue.release_hold(router, tx, agent)
        queue.advance(router, tx, agent.id)
        return tx.get(Message, message.seq)

    return await _view(router, await router.database.run(requeue))


@topic.prunes
def prune(tx: Transaction, before: float) -> int:
    # Only the oldest rows are looked at, so no index on the time is needed.
    oldest = select(Message).where(col(Message.finished_at).is_not(None)).order_by(col(Message.seq)).limit(PRUNE_ROWS)
    ids = [message.id for message in tx.all(oldest) if (message.finished_at or before) < before]
    tx.execute(delete(Body).where(col(Body.id).in_(ids)))
    return tx.execute(delete(Message).where(col(Message.id).in_(ids))).rowcount
