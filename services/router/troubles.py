"""What follows from a change in an agent's status: an alert, or a word to carry on."""

from services.router import queue
from services.router.context import Router
from services.router.directory import status_of
from services.router.tables import Agent
from shared.contracts.agents import Status, Trouble
from shared.contracts.alerts import AlertRaised, AlertsCleared
from shared.database import Transaction
from shared.ids import new_id

# A limit that ends this soon after the last word to carry on is the same one, and is left to the owner.
SAME_LIMIT_SECONDS = 600
CARRY_ON = "The limit that ended your last turn has reset. Carry on where you stopped."
ALERTS: dict[Trouble, str] = {
    "unrecognised": "{name} shows a screen that Backline does not recognise, so its messages are held. Look with "
    "`backline agent peek {name}`. If {runtime} has been updated, run `backline doctor --runtime {runtime}`.",
    "stalled": "{name} is busy, but has done nothing for a long time. Look with `backline agent peek {name}`, "
    "and end its turn with `backline agent interrupt {name}`.",
}


def follow(router: Router, tx: Transaction, agent: Agent, status: Status, at: float) -> None:
    """`agent` is as it was before this status."""
    before = status_of(agent)
    if before.trouble and before.trouble != status.trouble:
        router.outbox.add(tx, AlertsCleared(agent_id=agent.id, kinds=[before.trouble]))
    if (kind := status.trouble) and kind != before.trouble:
        text = ALERTS[kind].format(name=agent.name, runtime=agent.runtime)
        router.outbox.add(tx, AlertRaised(key=f"{kind}:{new_id()}", kind=kind, agent_id=agent.id, text=text, at=at))
    has_reset = (
        status.resets_at and status.state == "idle" and (before.state, before.resets_at) != ("idle", status.resets_at)
    )
    is_news = status.resets_at and status.resets_at.timestamp() > (agent.carried_on_at or 0) + SAME_LIMIT_SECONDS
    if has_reset and is_news and router.settings.agents_carry_on:
        tx.update(Agent, agent.id, carried_on_at=at)
        queue.notify_agent(router, tx, agent.id, CARRY_ON, priority=True)
