"""What happened to agents and messages, in order. It feeds `/api/stream` and `trace`."""

import time
from collections.abc import Callable
from typing import TypeVar

from sqlalchemy import func
from sqlmodel import col, delete, select

from services.router.context import Router
from services.router.tables import Agent, Feed
from shared.contracts import feed as contract
from shared.contracts.base import Call, moment
from shared.database import Transaction
from shared.topic import PRUNE_ROWS, Topic
from shared.waiting import Changes, wait_for

topic = Topic[Router]()
T = TypeVar("T")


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


async def until(
    router: Router,
    read: Callable[[Transaction], T],
    reached: Callable[[T], bool],
    seconds: float,
    changes: Changes | None = None,
) -> T:
    """Read again after each event, until the result is the one waited for or the time is up."""
    deadline = time.monotonic() + seconds
    while True:
        change = (changes or router.feed_changes).next
        found = await router.database.run(read)
        left = deadline - time.monotonic()
        if reached(found) or left <= 0 or not await wait_for(change, left):
            return found


@topic.handles(contract.READ_FEED)
async def read_feed(router: Router, request: contract.ReadFeed, call: Call) -> contract.Feed:
    if request.after is None:
        last = await router.database.run(lambda tx: tx.execute(select(func.max(Feed.id))).scalar())
        return contract.Feed(items=[], last=last or 0)
    query = select(Feed).where(Feed.id > request.after).order_by(col(Feed.id)).limit(500)
    rows = await until(router, lambda tx: tx.all(query), bool, contract.WAIT_SECONDS)
    items = [
        contract.FeedEvent(
            id=row.id, at=moment(row.at), kind=row.kind, agent=row.agent_name, message=row.message_id, detail=row.detail
        )
        for row in rows
    ]
    return contract.Feed(items=items, last=rows[-1].id if rows else request.after)


@topic.prunes
def prune(tx: Transaction, before: float) -> int:
    oldest = select(Feed.id).order_by(col(Feed.id)).limit(PRUNE_ROWS)
    return tx.execute(delete(Feed).where(col(Feed.id).in_(oldest), col(Feed.at) < before)).rowcount
