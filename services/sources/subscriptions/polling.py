"""Each mailbox or feed is polled by a task of its own, so one that hangs delays no other."""

import asyncio
import logging
import time
from contextlib import suppress
from functools import partial
from weakref import WeakKeyDictionary

from sqlmodel import col, delete, insert, select

from services.sources.context import Sources
from services.sources.google.mailbox import Mailbox
from services.sources.subscriptions.base import Source, Step
from services.sources.subscriptions.feed import Feed
from services.sources.subscriptions.tables import Announced, Subscription
from shared.contracts.hub import Check
from shared.contracts.subscriptions import Matched
from shared.database import Transaction
from shared.errors import Problem, TryLater
from shared.topic import Topic
from shared.waiting import wait_for

log = logging.getLogger(__name__)
topic = Topic[Sources]()

SOURCES: dict[str, Source] = {"gmail": Mailbox(), "feed": Feed()}
READABLE_SECONDS = 180 * 86400  # A batch never expires, so its mail stays readable for longer than other rows last.
_polled = WeakKeyDictionary[Sources, dict[tuple[str, str], asyncio.Task[None]]]()


async def follow_subscriptions(sources: Sources) -> None:
    query = select(Subscription.source, Subscription.scope).distinct()
    wanted = await sources.database.run(lambda tx: {(source, scope) for source, scope in tx.execute(query)})
    tasks = _polled.setdefault(sources, {})
    for unwanted in tasks.keys() - wanted:
        tasks.pop(unwanted).cancel()
    for new in wanted - tasks.keys():
        tasks[new] = sources.spawn(_poll_forever(sources, *new))


topic.at_start(follow_subscriptions)


async def _poll_forever(sources: Sources, source: str, scope: str) -> None:
    while True:
        change, more = sources.settings_changes.next, False
        try:
            with suppress(TryLater):
                await sources.need_settings()
                more = await _poll(sources, source, scope)
        except Exception:
            log.exception("A poll of %s failed", source)
        if not more:
            await wait_for(change, sources.settings.sources_poll_interval_seconds)


async def _poll(sources: Sources, source: str, scope: str) -> bool:
    # High filters are read last and announced first, so they win an item even if it arrives during the poll.
    query = select(Subscription).filter_by(source=source, scope=scope).order_by(col(Subscription.priority).desc())
    subscriptions = await sources.database.run(lambda tx: tx.all(query))
    try:
        read = await SOURCES[source].poll(sources, scope)
    except Problem as problem:
        for subscription in subscriptions:
            await _failed(sources, subscription, problem)
        return False
    steps = []
    for subscription in subscriptions:
        try:
            steps.append((subscription, await read(subscription)))
        except Problem as problem:
            await _failed(sources, subscription, problem)
    for subscription, step in reversed(steps):
        if step.items or step.cursor != subscription.cursor or subscription.trouble:
            await sources.database.run(partial(_announce, sources, subscription, step))
    return any(step.more for _, step in steps)


async def _failed(sources: Sources, subscription: Subscription, problem: Problem) -> None:
    if str(problem) != subscription.trouble:
        await sources.database.run(lambda tx: tx.update(Subscription, subscription.id, trouble=str(problem)))


def _announce(sources: Sources, subscription: Subscription, step: Step, tx: Transaction) -> None:
    if not tx.update(Subscription, subscription.id, cursor=step.cursor, trouble=None):
        return
    whose = {"agent_id": subscription.agent_id, "scope": subscription.scope}
    items = {item.id: item for item in step.items}
    heard = select(Announced.item_id).filter_by(**whose).where(col(Announced.item_id).in_([*items]))
    for item_id in tx.execute(heard).scalars().all():
        del items[item_id]
    for item_id in items:
        tx.execute(insert(Announced), **whose, item_id=item_id, at=time.time())
    if items:
        source = SOURCES[subscription.source]
        event = Matched(
            agent_id=subscription.agent_id,
            source=subscription.source,
            scope=source.public_name(subscription.scope),
            heading=source.heading,
            high=subscription.priority == "high",
            items=[*items.values()],
        )
        sources.outbox.add(tx, event)


@topic.examines
async def examine(sources: Sources) -> list[Check]:
    found = await sources.database.run(lambda tx: tx.all(select(Subscription)))
    troubles = dict.fromkeys(
        f"{SOURCES[each.source].public_name(each.scope)}: {each.trouble}" for each in found if each.trouble
    )
    fix = "`backline agent subscriptions` shows whose they are."
    failing = [Check(name="Subscriptions", ok=False, detail=trouble, fix=fix) for trouble in troubles]
    return failing or [Check(name="Subscriptions", ok=True, detail=f"{len(found)} polled")] * bool(found)


@topic.prunes
def prune(tx: Transaction, before: float) -> int:
    return tx.execute(delete(Announced).where(col(Announced.at) < min(before, time.time() - READABLE_SECONDS))).rowcount
