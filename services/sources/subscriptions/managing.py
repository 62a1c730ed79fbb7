"""Subscribing and unsubscribing."""

import time

from sqlmodel import col, delete, select

from services.sources.context import Sources
from services.sources.google import grants
from services.sources.subscriptions.polling import SOURCES, follow_subscriptions
from services.sources.subscriptions.tables import Announced, Subscription
from shared.contracts import subscriptions as contract
from shared.contracts.agents import SELF
from shared.contracts.base import Call, Page, moment
from shared.contracts.subscriptions import SubscriptionView
from shared.database import Transaction
from shared.errors import Conflict, Invalid, NotFound
from shared.ids import new_id
from shared.team import Member
from shared.topic import Topic

topic = Topic[Sources]()

MAX_SUBSCRIPTIONS = 50
_ALL = select(Subscription).order_by(col(Subscription.created_at))
_OTHER_NAMES = {"rss": "feed", "atom": "feed"}


def _view(tx: Transaction, row: Subscription) -> SubscriptionView:
    plain = {field: getattr(row, field) for field in ("id", "source", "scope", "filter", "priority", "trouble")}
    member = tx.find(Member, row.agent_id)
    return SubscriptionView(**plain, agent=member.name if member else "", created_at=moment(row.created_at))


@topic.handles(contract.SUBSCRIBE)
async def subscribe(sources: Sources, request: contract.Subscribe, call: Call) -> SubscriptionView:
    if (source := _OTHER_NAMES.get(request.source, request.source)) not in SOURCES:
        raise Invalid(f"There is no source named {source!r}; choose from {', '.join(SOURCES)}.")
    await sources.need_settings()
    agent_id, by_owner, began = await grants.own_agent(sources, request.name, call), not call.agent_id, time.time()
    scope, cursor = await SOURCES[source].begin(sources, request, by_owner)
    what = {"agent_id": agent_id, "source": source, "scope": scope, "filter": request.filter}

    def store(tx: Transaction) -> SubscriptionView:
        if known := tx.first(_ALL.filter_by(**what)):
            tx.update(Subscription, known.id, priority=request.priority, by_owner=by_owner or known.by_owner)
            return _view(tx, tx.get(Subscription, known.id))
        if len(tx.all(_ALL.filter_by(agent_id=agent_id))) >= MAX_SUBSCRIPTIONS:
            raise Conflict(f"An agent may have {MAX_SUBSCRIPTIONS} subscriptions; end one, or join filters with OR.")
        made = new_id()
        tx.insert(
            Subscription, id=made, **what, priority=request.priority, by_owner=by_owner, created_at=began, cursor=cursor
        )
        grants.show_tools(sources, tx, agent_id)
        return _view(tx, tx.get(Subscription, made))

    view = await sources.database.run(store)
    await follow_subscriptions(sources)
    await sources.outbox.drained("router")
    return view


@topic.handles(contract.UNSUBSCRIBE)
async def unsubscribe(sources: Sources, request: contract.Unsubscribe, call: Call) -> Page[SubscriptionView]:
    agent_id = await grants.own_agent(sources, request.name, call)
    named = _OTHER_NAMES.get(request.source, request.source)

    def remove(tx: Transaction) -> list[SubscriptionView]:
        theirs = tx.all(_ALL.filter_by(agent_id=agent_id))
        ended = [row for row in theirs if named in (row.id, row.source) and request.filter in (None, row.filter)]
        if not ended:
            raise NotFound("There is no such subscription; `backline agent subscriptions` lists them.")
        for row in ended:
            tx.delete(Subscription, row.id)
        grants.show_tools(sources, tx, agent_id)
        return [_view(tx, row) for row in ended]

    ended = await sources.database.run(remove)
    await follow_subscriptions(sources)
    return Page(items=ended)


@topic.handles(contract.LIST_SUBSCRIPTIONS)
async def list_all(sources: Sources, request: contract.ListSubscriptions, call: Call) -> Page[SubscriptionView]:
    query = _ALL
    if request.agent or call.agent_id:
        query = query.filter_by(agent_id=await grants.own_agent(sources, request.agent or SELF, call))
    return Page(items=await sources.database.run(lambda tx: [_view(tx, row) for row in tx.all(query)]))


def forget(sources: Sources, tx: Transaction, before: Member | None, after: Member | None) -> None:
    if before and not after:
        tx.execute(delete(Announced).filter_by(agent_id=before.id))
        if tx.execute(delete(Subscription).filter_by(agent_id=before.id)).rowcount:
            tx.after_commit(lambda: sources.spawn(follow_subscriptions(sources)))
