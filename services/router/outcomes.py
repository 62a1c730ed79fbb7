"""What a terminal reports of a message that it was offered."""

import time

from services.router import budget, feed, hops
from services.router.context import Router
from services.router.metrics import OUTCOMES
from services.router.queue import BY_ID, FROM_THE_PERSON, advance, finish, notify_agent, retract_offer, tell_its_source
from services.router.tables import Agent, Message, Step
from services.router.threads import reporting
from shared.contracts.alerts import AlertKind, AlertRaised
from shared.contracts.terminal import Settled
from shared.database import Transaction
from shared.topic import Topic

topic = Topic[Router]()


@topic.consumes(Settled)
def settled(router: Router, tx: Transaction, event: Settled) -> None:
    message = tx.first(BY_ID, id=event.message_id)
    if not message or message.finished_at or message.agent_id != event.agent_id:
        return
    if event.outcome == "uncertain" and (message.outcome == "uncertain" or event.attempt < message.attempt):
        return  # The terminal repeats an outcome for each repeated offer.
    agent = tx.get(Agent, message.agent_id)
    steps: list[Step] = [(at, step, None) for step, at in event.steps]
    if agent.offered_id == message.id:
        retract_offer(router, tx, agent.id)
    if event.outcome == "uncertain":
        steps = [*message.steps, *steps, (event.at, "uncertain", event.detail)]
        tx.update(Message, message.seq, outcome="uncertain", detail=event.detail, steps=steps)
        tx.update(Agent, agent.id, held_by=message.id)
        feed.record(router, tx, "message.uncertain", agent, event.detail, message.id, event.at)
        tx.after_commit(OUTCOMES.labels("uncertain").inc)
        tell_its_source(router, tx, message, "uncertain", event.detail)
        _alert(
            router, tx, event, agent, "uncertain_delivery",
            f"Message {message.id} may not have reached {agent.name}: {event.detail} Its queue is held. "
            f"Look with `backline agent attach {agent.name}`. If the text is in the box, press Enter there. "
            f"If it arrived, run `backline inbox ack {message.id} --agent {agent.name}`; "
            f"if not, `backline queue resend {message.id}`.",
        )  # fmt: skip
        return
    finish(router, tx, message, event.outcome, event.detail, event.at, steps)
    if event.outcome == "delivered" and message.sender not in FROM_THE_PERSON:
        budget.count_turn(router, tx, agent.id, time.time())
    if event.outcome != "failed":
        hops.begin_turn(tx, agent.id, message.hop, event.at)
        reporting.turn_follows(tx, agent.id)
    else:
        text = f"Message {message.id} was not delivered to {agent.name}: {event.detail}"
        _alert(
            router,
            tx,
            event,
            agent,
            "failed_delivery",
            f"{text} Dismiss this with `backline queue cancel {message.id}`.",
        )
        notify_agent(router, tx, message.sender, text)
    advance(router, tx, agent.id)


def _alert(router: Router, tx: Transaction, event: Settled, agent: Agent, kind: AlertKind, text: str) -> None:
    key = f"{kind}:{event.message_id}:{event.attempt}"
    router.outbox.add(tx, AlertRaised(key=key, kind=kind, agent_id=agent.id, text=text, at=event.at))
