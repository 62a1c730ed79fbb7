"""A steer is offered to a running turn. It has a message's record, and is not queued."""

import asyncio
import time
from contextlib import suppress

from sqlmodel import select

from services.router import feed, queue
from services.router.context import Router
from services.router.metrics import OUTCOMES
from services.router.tables import STEERING, Agent, Body, Message
from shared.contracts.terminal import STEER, Steer, Steered, SteerSettled
from shared.database import Transaction
from shared.errors import Problem
from shared.topic import Topic

topic = Topic[Router]()

_OPEN = select(Message).where(STEERING)


def store(router: Router, tx: Transaction, agent: Agent, draft: queue.Draft, sender_name: str) -> None:
    tx.insert(Message, **draft.row(agent, sender_name) | {"outcome": "offered", "finished_at": time.time()})
    tx.insert(Body, id=draft.id, text=draft.text)
    feed.record(router, tx, "message.offered", agent, f"from {sender_name}", draft.id)
    if not agent.launch_id:
        _settle(router, tx, draft.id, Steered(outcome="not_taken", detail=f"{agent.name} is not running."))


async def offer(router: Router, message_id: str, late: bool = False) -> None:
    """If its terminal does not answer, keep asking: the offer may have arrived all the same."""

    def read(tx: Transaction) -> tuple[Steer, str] | None:
        if not (message := tx.first(_OPEN.where(Message.id == message_id))):
            return None
        agent, text = tx.get(Agent, message.agent_id), tx.get(Body, message_id).text
        text = f"{queue.envelope(tx, message)} {text}"
        return Steer(launch_id=agent.launch_id or "", message_id=message_id, text=text, late=late), agent.host_id

    async def ask_again() -> None:
        await asyncio.sleep(1)
        await offer(router, message_id, late=True)

    with suppress(Problem):
        if found := await router.database.run(read):
            answer = await router.bus.call(STEER, *found)
            await router.database.run(lambda tx: _settle(router, tx, message_id, answer))
        return
    router.spawn(ask_again())


def _settle(router: Router, tx: Transaction, message_id: str, result: Steered, at: float | None = None) -> None:
    message = tx.first(_OPEN.where(Message.id == message_id))
    if message and result.outcome in ("not_taken", "cancelled") and (message.via or message.sender == queue.HUB):
        queue.queue_instead(router, tx, message)  # No sender is there to send it again.
    elif message and result.outcome != "offered":
        at = at or time.time()
        steps = [(at, result.outcome, result.detail)]
        tx.update(Message, message.seq, outcome=result.outcome, detail=result.detail, steps=steps, finished_at=at)
        agent = tx.get(Agent, message.agent_id)
        feed.record(router, tx, f"message.{result.outcome}", agent, result.detail, message_id, at)
        tx.after_commit(OUTCOMES.labels(result.outcome).inc)


@topic.consumes(SteerSettled)
def settled(router: Router, tx: Transaction, event: SteerSettled) -> None:
    if tx.first(_OPEN.where(Message.id == event.message_id, Message.agent_id == event.agent_id)):
        _settle(router, tx, event.message_id, event, event.at)


def cancel_all(router: Router, tx: Transaction, agent: Agent) -> None:
    for message in tx.all(_OPEN.where(Message.agent_id == agent.id)):
        _settle(router, tx, message.id, Steered(outcome="cancelled", detail="Its agent's session ended first."))


@topic.at_start
async def ask_after_open_offers(router: Router) -> None:
    for message in await router.database.run(lambda tx: tx.all(_OPEN)):
        router.spawn(offer(router, message.id, late=True))
