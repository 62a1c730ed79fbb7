"""Each agent's budget for the turns that no person started. An hour, or a day, runs from its first turn."""

from services.router.context import Router
from services.router.tables import Agent, Spending
from shared.contracts.alerts import AlertRaised
from shared.contracts.settings import Settings
from shared.database import Transaction

HOUR, DAY = 3600, 86400


def spent_until(spending: Spending, settings: Settings, now: float) -> float | None:
    limits = (
        (spending.hour_began + HOUR, spending.hour_turns >= settings.budget_turns_per_hour),
        (spending.day_began + DAY, spending.day_turns >= settings.budget_turns_per_day),
    )
    return max((end for end, reached in limits if reached and end > now), default=None)


def count_turn(router: Router, tx: Transaction, agent_id: str, now: float) -> None:
    last = tx.find(Spending, agent_id)
    values: dict[str, float] = {"hour_began": now, "hour_turns": 1, "day_began": now, "day_turns": 1, "alerted": False}
    if last and now < last.hour_began + HOUR:
        values |= {"hour_began": last.hour_began, "hour_turns": last.hour_turns + 1}
    if last and now < last.day_began + DAY:
        values |= {"day_began": last.day_began, "day_turns": last.day_turns + 1, "alerted": last.alerted}
    tx.put(Spending, agent_id, **values)
    if until := spent_until(tx.get(Spending, agent_id), router.settings, now):
        tx.update(Agent, agent_id, spent_until=until)
        tx.after_commit(router.budget_changes.announce)


def alert_once(router: Router, tx: Transaction, agent: Agent, now: float) -> None:
    """Once a day, for an agent that has a message waiting on its budget."""
    if not (spending := tx.get(Spending, agent.id)).alerted:
        tx.update(Spending, agent.id, alerted=True)
        text = (
            f"{agent.name} has had {spending.hour_turns} turns in an hour, and {spending.day_turns} in a day, that no "
            f"person started, so further ones wait. See `backline queue list {agent.name}`, and raise "
            "budget.turns_per_hour or budget.turns_per_day if they are wanted."
        )
        key = f"over_budget:{agent.id}:{spending.day_began}"
        router.outbox.add(tx, AlertRaised(key=key, kind="over_budget", agent_id=agent.id, text=text, at=now))
