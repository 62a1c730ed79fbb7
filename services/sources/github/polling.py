"""Each tracked repository is polled in turn. With webhooks, this is the backfill for those that never came."""

import asyncio
import time
from contextlib import suppress
from functools import partial

from sqlmodel import select

from services.sources.context import Sources
from services.sources.github import access
from services.sources.github.reading import Polled, poll
from services.sources.github.tables import GitHubCursor
from shared import secrets
from shared.contracts.features import Configured
from shared.contracts.github_wire import GitHubSpoke
from shared.contracts.hub import Check
from shared.database import Transaction
from shared.errors import Problem, TryLater
from shared.team import Member
from shared.topic import Topic
from shared.waiting import Changes, wait_for

topic = Topic[Sources]()

ARRIVALS_PER_EVENT = 500
_changes = Changes()
_polled_at: dict[str, float] = {}
_troubles: dict[str, str] = {}


def _repositories(member: Member | None) -> set[str]:
    return {name.lower() for name in (member.repo, *member.watches) if name} if member else set()


def team_changed(sources: Sources, tx: Transaction, before: Member | None, after: Member | None) -> None:
    if _repositories(before) != _repositories(after):
        _track(sources, time.time(), tx)


def _track(sources: Sources, now: float, tx: Transaction) -> None:
    """A cursor starts when there is both an agent and a token, so that history is never replayed."""
    wanted = {name for member in tx.all(select(Member)) for name in _repositories(member)}
    have = set(tx.execute(select(GitHubCursor.repo)).scalars())
    for name in have - wanted:
        tx.delete(GitHubCursor, name)
    for name in wanted - have if access.credentials_of(sources) else ():
        tx.insert(GitHubCursor, repo=name, started_at=now, seen={})
    tx.after_commit(_changes.announce)


@topic.at_start
async def start(sources: Sources) -> None:
    sources.spawn(_follow_settings(sources))
    sources.spawn(_poll_forever(sources))


async def _follow_settings(sources: Sources) -> None:
    def tell(now: float, granted: bool, tx: Transaction) -> None:
        sources.outbox.add(tx, Configured(feature="github", on=granted))
        _track(sources, now, tx)

    told: list[access.Credentials | None] = []
    while True:
        change = sources.settings_changes.next
        try:
            await sources.need_settings()
            if told != [credentials := access.credentials_of(sources)]:
                access.retire_all_but(credentials)
                await sources.database.run(partial(tell, time.time(), bool(credentials)))
                told = [credentials]
                _polled_at.clear()
        except TryLater:
            await asyncio.sleep(0.25)
            continue
        _changes.announce()
        await change.wait()


async def _poll_forever(sources: Sources) -> None:
    while True:
        change, wait = _changes.next, None
        if access.credentials_of(sources):
            wait = 1.0
            with suppress(TryLater):
                wait = await _poll_those_due(sources)
        await wait_for(change, wait)


async def _poll_those_due(sources: Sources) -> float | None:
    """Returns the seconds until the next is due."""
    names = await sources.database.run(lambda tx: tx.execute(select(GitHubCursor.repo)).scalars().all())
    for gone in _polled_at.keys() - names:
        _troubles.pop(gone, _polled_at.pop(gone))
    began, interval = time.time(), sources.settings.github_poll_interval_seconds
    for name in names:
        if not 0 <= began - _polled_at.get(name, 0) < interval:
            _polled_at[name] = began
            try:
                await _poll(sources, name)
                _troubles.pop(name, None)
            except Problem as problem:
                _troubles[name] = str(problem)
    return min((_polled_at.get(name, 0) + interval - time.time() for name in names), default=None)


async def _poll(sources: Sources, name: str) -> None:
    def commit(cursor: GitHubCursor, polled: Polled, tx: Transaction) -> None:
        if tx.find(GitHubCursor, name) != cursor:
            return  # It has stopped being tracked.
        tx.update(GitHubCursor, name, **polled.cursor)
        if spoke := polled.spoke:
            for first in range(0, len(spoke.arrivals), ARRIVALS_PER_EVENT):
                part, links = spoke.arrivals[first : first + ARRIVALS_PER_EVENT], [] if first else spoke.dependencies
                sources.outbox.add(tx, GitHubSpoke(arrivals=part, dependencies=links, asked_as=name))

    api = (await access.connect(sources)).repository(name, patient=True)
    if cursor := await sources.database.run(lambda tx: tx.find(GitHubCursor, name)):
        polled = await poll(api, cursor)
        if polled.cursor:
            await sources.database.run(partial(commit, cursor, polled))


@topic.examines
async def examine(sources: Sources) -> list[Check]:
    if not access.credentials_of(sources):
        if not (sources.settings.github_app_id or secrets.read(sources.config, "GITHUB_APP_KEY")):
            return []
        fix = "Run `backline config set github.app_id ID`, and `backline secrets set GITHUB_APP_KEY < KEY.pem`."
        return [Check(name="GitHub", ok=False, detail="an App needs both its id and its key", fix=fix)]
    client = await access.connect(sources)
    detail = f"repositories polled: {len(_polled_at)}" + f"; requests left: {client.remaining}" * bool(client.remaining)
    if (wait := client.limited_until - time.time()) > 0:
        detail += f"; waiting {wait:.0f} s for the rate limit"
    found = [Check(name="GitHub", ok=True, detail=detail)]
    for name, trouble in sorted(_troubles.items())[:10]:
        cause, _, fix = trouble.rpartition("; ")
        found.append(Check(name=f"GitHub {name}", ok=False, detail=cause or fix, fix=fix[:1].upper() + fix[1:]))
    return found
