"""One poll of one repository, as the payloads that its webhooks would have carried."""

import time
from collections.abc import AsyncIterator
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any

from services.sources.github.tables import GitHubCursor
from shared.contracts.base import moment
from shared.contracts.github_wire import (
    Arrival,
    Comment,
    Dependencies,
    Dependency,
    GitHubSpoke,
    Issue,
    IssueEvent,
    Payload,
    Repository,
    Review,
)
from shared.errors import NotFound

if TYPE_CHECKING:
    from services.sources.github.client import RepositoryApi

OVERLAP_SECONDS = 120  # GitHub's lists may lag one another, and `since` has whole seconds.
SKEW_NOTICED_SECONDS = 5
_ACTIONS = ("labeled", "unlabeled", "closed", "reopened", "ready_for_review")
_WITHIN_A_SECOND = {"opened": 0, "created": 1, "submitted": 1, None: 3}


@dataclass
class Polled:
    spoke: GitHubSpoke | None
    cursor: dict[str, Any]
    """Its changes."""


def stamp(seconds: float) -> str:
    return moment(seconds).strftime("%Y-%m-%dT%H:%M:%SZ")


async def poll(api: "RepositoryApi", cursor: GitHubCursor) -> Polled:
    """Every comment, label and review updates its issue, so one conditional request covers a quiet repository."""
    from services.sources.github.client import PAGE, clock_of

    read_to = cursor.read_to or cursor.started_at
    since = int(read_to - OVERLAP_SECONDS)
    url = f"/issues?state=all&sort=updated&direction=asc&per_page={PAGE}&since={stamp(since)}"
    etag = cursor.etag if cursor.etag_url == url else None
    first = await api.call("GET", url, etag=etag)
    if first.status_code == 304:
        return Polled(None, {})
    if cursor.read_to is None and abs(skew := clock_of(first) - time.time()) > SKEW_NOTICED_SECONDS:
        return Polled(None, {"started_at": read_to + skew, "read_to": read_to + skew})

    listed = [issue async for page in api.pages(first, Issue) for issue in page]
    earliest = max(since, int(cursor.started_at))
    issues = {issue.number: issue for issue in listed if issue.updated_at.timestamp() >= earliest}
    found = [each async for each in _arrivals(api, issues, earliest)] if issues else []
    fresh = sorted((each for each in found if each.id not in cursor.seen), key=_order)
    if not fresh and not etag and len(listed) < PAGE:  # A full page's ETag says nothing of the page after it.
        return Polled(None, {"read_to": read_to, "etag": first.headers.get("etag"), "etag_url": url})

    # An issue that was updated during the paging shows twice, and has pushed another back past our place.
    shifted = len({issue.number for issue in listed}) < len(listed)
    read_to = read_to if shifted else max(read_to, clock_of(first))
    seen = cursor.seen | {each.id: _order(each)[0] for each in fresh}
    kept = {key: at for key, at in seen.items() if at >= int(read_to - OVERLAP_SECONDS)}
    changes = {"read_to": read_to, "etag": None, "etag_url": None, "seen": kept}
    return Polled(await _spoke(api, fresh) if fresh else None, changes)


def _order(arrival: Arrival) -> tuple[float, int]:
    assert arrival.at
    return arrival.at.timestamp(), _WITHIN_A_SECOND.get(arrival.payload.action, 2)


async def _spoke(api: "RepositoryApi", arrivals: list[Arrival]) -> GitHubSpoke:
    repository, dependencies = await api.get("", Repository), {}
    for arrival in arrivals:
        arrival.payload.repository = repository
        if (issue := arrival.payload.issue) and issue.state == "open" and issue.id not in dependencies:
            children, blockers = issue.sub_issues_summary, issue.issue_dependencies_summary
            if (children and children.total) or (blockers and blockers.total_blocked_by):
                dependencies[issue.id] = Dependencies(issue_id=issue.id, on=await waited_for(api, issue.number))
    return GitHubSpoke(arrivals=arrivals, dependencies=[*dependencies.values()], asked_as=api.name)


async def waited_for(api: "RepositoryApi", number: int) -> list[Dependency]:
    found = []
    for kind, path in (("sub_issue", "sub_issues"), ("blocked_by", "dependencies/blocked_by")):
        try:
            issues = await api.every(f"/issues/{number}/{path}", Issue, remember=True)
        except NotFound:  # Enterprise Server lacks one or both.
            continue
        found += [
            Dependency.model_validate({"kind": kind, "open": each.state == "open", **dict(each)}) for each in issues
        ]
    return found


def _arrival(key: str, event: str, action: str | None, at: datetime, issue: Issue, **parts: Any) -> Arrival:
    return Arrival(way="poll", id=key, event=event, at=at, payload=Payload(action=action, issue=issue, **parts))


def _about(url: str, issues: dict[int, Issue]) -> Issue | None:
    """None for one that has changed since the list was read. The next poll has it."""
    number = url.rpartition("/")[2]
    return issues.get(int(number)) if number.isdecimal() else None


async def _arrivals(api: "RepositoryApi", issues: dict[int, Issue], earliest: float) -> AsyncIterator[Arrival]:
    def is_recent(at: datetime) -> bool:
        return at.timestamp() >= earliest

    for number, issue in issues.items():
        if is_recent(issue.created_at):
            yield _arrival(f"opened {number}", "issues", "opened", issue.created_at, issue)
        yield _arrival(f"changed {number} {issue.updated_at}", "issues", None, issue.updated_at, issue)

    window = f"sort=created&direction=asc&since={stamp(earliest - 1)}"
    for comment in await api.every(f"/issues/comments?{window}", Comment):
        if (about := _about(comment.issue_url, issues)) and is_recent(comment.created_at):  # Edits come back too.
            yield _arrival(
                f"comment {comment.id}", "issue_comment", "created", comment.created_at, about, comment=comment
            )

    for event in await _events_since(api, earliest):
        if event.issue and event.event in _ACTIONS:
            parts = {"label": event.label, "sender": event.actor}
            yield _arrival(f"event {event.id}", "issues", event.event, event.created_at, event.issue, **parts)

    pulls, submitted = [issue for issue in issues.values() if issue.pull_request], {}
    for pull in pulls:
        for review in await api.every(f"/pulls/{pull.number}/reviews", Review, remember=True):
            submitted[review.id] = at = review.submitted_at
            if at and is_recent(at):
                yield _arrival(f"review {review.id}", "pull_request_review", "submitted", at, pull, review=review)
    for comment in await api.every(f"/pulls/comments?{window}", Comment) if pulls else ():
        # One that was drafted in a review is as old as its draft, and is news only once that is submitted.
        at = submitted.get(comment.pull_request_review_id or 0, comment.created_at)
        if (about := _about(comment.pull_request_url, issues)) and at and is_recent(at := max(at, comment.created_at)):
            yield _arrival(f"inline {comment.id}", "pull_request_review_comment", "created", at, about, comment=comment)


async def _events_since(api: "RepositoryApi", earliest: float) -> list[IssueEvent]:
    """This list has no `since`, and the newest come first."""
    recent: dict[int, IssueEvent] = {}
    async for page in api.pages(await api.call("GET", "/issues/events?per_page=100"), IssueEvent):
        recent |= {event.id: event for event in page if event.created_at.timestamp() >= earliest}
        if not page or page[-1].id not in recent:
            break
    return [recent[event_id] for event_id in sorted(recent)]
