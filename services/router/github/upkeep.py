"""The slow jobs: reading dependencies, a safety sweep of the queues, and pruning."""

import asyncio
import time
from collections import Counter
from contextlib import suppress

from sqlmodel import col, delete, select

from services.router.context import Router
from services.router.events import UNDECIDED, SourceEvent
from services.router.github import known, work
from services.router.github.intake import take_in
from services.router.github.tables import IssueWrite, KnownIssue, Link, PushAccess, Work
from services.router.tables import Agent
from shared.contracts.base import moment
from shared.contracts.github_wire import READ_STANDING, Arrival, Dependencies, GitHubSpoke, OneIssue, Payload
from shared.database import Transaction
from shared.errors import Problem, TryLater
from shared.topic import PRUNE_ROWS, Topic
from shared.waiting import wait_for

topic = Topic[Router]()

POLLS_PER_SYNC = 10
SYNCED_PER_AGENT = 50
_LIVE = col(Work.state).in_((*work.LIVE, "recalled"))


@topic.at_start
async def start(router: Router) -> None:
    router.spawn(_sweep_forever(router))
    router.spawn(_sync_forever(router))


async def _sweep_forever(router: Router) -> None:
    """It finishes a recall that a crash cut short, and moves on from an issue whose message was cancelled."""

    def sweep(tx: Transaction) -> None:
        with work.one_round(router, tx) as now:
            now.touched.update(tx.execute(select(Work.agent_id).where(_LIVE).distinct()).scalars())

    while True:
        change = router.settings_changes.next
        with suppress(TryLater):
            await router.database.run(sweep)
        await wait_for(change, max(router.settings.timing_monitor_interval_seconds, 1))


def _queued(tx: Transaction) -> list[KnownIssue]:
    """The head of each queue, so that a long one does not spend the quota."""
    seen: Counter[str] = Counter()
    keys: dict[str, None] = {}
    for each in tx.all(select(Work).where(_LIVE).order_by(*work.ORDER)) if known.has_access(tx) else ():
        seen[each.agent_id] += 1
        if each.state == "handed" or seen[each.agent_id] <= SYNCED_PER_AGENT:
            keys[each.issue_key] = None
    return [tx.get(KnownIssue, key) for key in keys]


async def _sync_forever(router: Router) -> None:
    """A poll shows no deletion, transfer or new link, nor the close of a blocker in an untracked repository."""
    await asyncio.sleep(1)  # The other services are starting too.
    while True:
        change = router.settings_changes.next
        with suppress(TryLater):
            for issue in await router.database.run(_queued):
                await _sync(router, issue)
        await wait_for(change, router.settings.github_poll_interval_seconds * POLLS_PER_SYNC)


async def _sync(router: Router, issue: KnownIssue) -> None:
    try:
        found = await router.bus.call(READ_STANDING, OneIssue(repo=issue.repo, number=issue.number))
    except TryLater:
        raise
    except Problem:
        return  # `doctor` reports a repository that cannot be read.

    def take(tx: Transaction) -> None:
        if found.now and (found.now.id, found.now.number) == (issue.github_id, issue.number):
            links = Dependencies(issue_id=issue.github_id, on=found.waits_for)
            take_in(router, tx, GitHubSpoke(arrivals=[], dependencies=[links]))
        elif (ours := tx.find(KnownIssue, issue.key)) and ours.open:
            take_in(router, tx, GitHubSpoke(arrivals=[_removal(ours, "transferred" if found.now else "deleted")]))

    await router.database.run(take)


def _removal(issue: KnownIssue, action: str) -> Arrival:
    """As its webhook would have had it. GitHub does not say who did it."""
    last_seen = {
        "id": issue.github_id, "number": issue.number, "html_url": issue.url, "user": {"login": issue.opener},
        "created_at": moment(issue.created_at), "updated_at": moment(issue.updated_at),
    }  # fmt: skip
    repository = {"id": issue.repo_id if issue.repo_id.isdecimal() else None, "full_name": issue.repo}
    payload = {"action": action, "issue": last_seen, "repository": repository, "sender": {"login": "someone"}}
    at = moment(max(time.time(), issue.updated_at + 1))
    return Arrival(
        way="poll", id=f"{action} {issue.key}", event="issues", payload=Payload.model_validate(payload), at=at
    )


@topic.prunes
def prune(tx: Transaction, before: float) -> int:
    before = min(before, time.time() - 86400)
    tx.execute(delete(Work).where(col(Work.agent_id).not_in(select(Agent.id))))
    tx.execute(delete(PushAccess).where(col(PushAccess.asked_at) < before))
    tx.execute(delete(IssueWrite).where(col(IssueWrite.at) < before))
    stale = select(KnownIssue.key, KnownIssue.github_id).where(
        KnownIssue.heard_at < before,
        col(KnownIssue.key).not_in(select(Work.issue_key).where(_LIVE)),
        col(KnownIssue.key).not_in(select(SourceEvent.thread).where(col(SourceEvent.outcome).in_(UNDECIDED))),
    )
    rows = dict(tx.execute(stale.limit(PRUNE_ROWS)).tuples().all())
    tx.execute(delete(Work).where(col(Work.issue_key).in_(rows)))
    tx.execute(delete(Link).where(col(Link.waiter).in_(rows.values())))
    return tx.execute(delete(KnownIssue).where(col(KnownIssue.key).in_(rows))).rowcount
