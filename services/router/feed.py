"""What happened to agents and messages, in order. It feeds `/api/stream` and `trace`."""

import time

from sqlalchemy import func
from sqlmodel import col, select

from services.router.context import Router
from services.router.tables import Agent, Feed
from shared.contracts import feed as contract
from shared.contracts.base import Call, moment
from shared.database import Transaction
from shared.service import Topic
from shared.waiting import wait_for

topic = Topic[Router]()


def record(
    router: Router,
    tx: Transaction,
    kind: str,
    agent: Agent,
    detail: str | None = None,
    message_id: str | None = None,
    at: float | None = None,
) -> None:
    tx.insert(
        Feed,
        at=at or time.time(),
        kind=kind,
        agent_id=agent.id,
        agent_name=agent.name,
        message_id=message_id,
        detail=detail,
    )
    tx.after_commit(router.feed_changes.announce)


@topic.handles(contract.READ_FEED)
async def read_feed(router: Router, request: contract.ReadFeed, call: Call) -> contract.Feed:
    if request.after is None:
        last = await router.database.run(lambda tx: tx.execute(select(func.max(Feed.id))).scalar())
        return contract.Feed(items=[], last=last or 0)
    query = select(Feed).where(Feed.id > request.after).order_by(col(Feed.id)).limit(500)
    change = router.feed_changes.next
    rows = await router.database.run(lambda tx: tx.all(query))
    if not rows and await wait_for(change, contract.WAIT_SECONDS):
        rows = await router.database.run(lambda tx: tx.all(query))
    items = [
        contract.FeedEvent(
            id=row.id, at=moment(row.at), kind=row.kind, agent=row.agent_name, message=row.message_id, detail=row.detail
        )
        for row in rows
    ]
    return contract.Feed(items=items, last=rows[-1].id if rows else request.after)
