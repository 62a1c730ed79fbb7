"""Tokens per agent and day."""

from datetime import date, timedelta

from sqlmodel import col, delete, select

from services.router.context import Router
from services.router.directory import named_agent
from services.router.tables import Agent, Usage
from shared.contracts.base import Call, Page
from shared.contracts.terminal import Spent
from shared.contracts.timeline import READ_USAGE, ReadUsage, Tokens, UsageView
from shared.database import Transaction
from shared.topic import Topic

topic = Topic[Router]()


@topic.consumes(Spent)
def spent(router: Router, tx: Transaction, event: Spent) -> None:
    if agent := tx.find(Agent, event.agent_id):
        before = tx.find(Usage, key := f"{event.day}{agent.id}")
        totals = {kind: count + getattr(before, kind, 0) for kind, count in event.tokens}
        tx.put(Usage, key, agent_id=agent.id, agent_name=agent.name, day=str(event.day), **totals)


@topic.handles(READ_USAGE)
async def read_usage(router: Router, request: ReadUsage, call: Call) -> Page[UsageView]:
    def read(tx: Transaction) -> Page[UsageView]:
        query = select(Usage).where(Usage.day > str(date.today() - timedelta(request.days)))
        query = query.where(Usage.key > (request.after or "")).order_by(col(Usage.key)).limit(request.limit + 1)
        rows = tx.all(
            query.where(Usage.agent_id == named_agent(tx, request.agent, call).id) if request.agent else query
        )
        names = {agent.id: agent.name for agent in tx.all(select(Agent))}
        items = [
            UsageView(
                agent=names.get(row.agent_id, f"{row.agent_name}(forgotten)"),
                day=date.fromisoformat(row.day),
                **{kind: getattr(row, kind) for kind in Tokens.model_fields},
            )
            for row in rows[: request.limit]
        ]
        return Page(items=items, next=rows[len(items) - 1].key if len(rows) > len(items) else None)

    return await router.database.run(read)


@topic.prunes
def prune(tx: Transaction, before: float) -> int:
    return tx.execute(delete(Usage).where(col(Usage.day) < str(date.fromtimestamp(max(before, 0))))).rowcount
