"""A spent budget is renewed when its hour or day is over, or the owner raises it."""

import time
from contextlib import suppress

from sqlmodel import col, delete, select

from services.router import budget, queue
from services.router.context import Router
from services.router.tables import Agent, Spending
from shared.contracts.alerts import AlertsCleared
from shared.contracts.hub import Check
from shared.database import Transaction
from shared.errors import TryLater
from shared.topic import Topic
from shared.waiting import wait_for

topic = Topic[Router]()

_SPENT = select(Agent).where(col(Agent.spent_until).is_not(None))


def _renew(router: Router, tx: Transaction) -> list[float]:
    """Returns when those that are still spent end."""
    ends = []
    for agent in tx.all(_SPENT):
        if until := budget.spent_until(tx.get(Spending, agent.id), router.settings, time.time()):
            ends.append(until)
        else:
            tx.update(Agent, agent.id, spent_until=None)
            router.outbox.add(tx, AlertsCleared(agent_id=agent.id, kinds=["over_budget"]))
            queue.advance(router, tx, agent.id)
    return ends


@topic.at_start
async def start(router: Router) -> None:
    async def renew_forever() -> None:
        while True:
            change, sweep = router.budget_changes.next, router.settings.timing_monitor_interval_seconds
            wait = sweep
            with suppress(TryLater):
                ends = await router.database.run(lambda tx: _renew(router, tx))
                # Timers stand still while the machine sleeps, so no wait is longer than a sweep.
                wait = min(min(ends) - time.time(), sweep) if ends else budget.DAY
            await wait_for(change, wait)

    router.spawn(renew_forever())


@topic.examines
async def checks(router: Router) -> list[Check]:
    """The alert comes only once a day."""
    detail = "it is spent, so only your own messages start turns"
    fix = "Wait for its next hour or day, or raise budget.turns_per_hour or budget.turns_per_day."
    spent = await router.database.run(lambda tx: tx.all(_SPENT))
    return [Check(name=f"budget of {agent.name}", ok=False, detail=detail, fix=fix) for agent in spent]


@topic.prunes
def prune(tx: Transaction, before: float) -> int:
    return tx.execute(delete(Spending).where(col(Spending.agent_id).not_in(select(Agent.id)))).rowcount
