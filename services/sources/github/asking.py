"""What the router asks of GitHub."""

import asyncio
import time
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import quote

from services.sources.context import Sources
from services.sources.github.access import Gone, connect, credentials_of
from services.sources.github.reading import stamp, waited_for
from shared.contracts import github_wire as wire
from shared.contracts.base import Call, Model, Page
from shared.contracts.github_wire import Arrival, Change, Changed, Comment, Issue, Label, Payload, Repository, Writing
from shared.errors import NotFound, Problem
from shared.topic import Topic

if TYPE_CHECKING:
    from services.sources.github.client import RepositoryApi

topic = Topic[Sources]()
W = TypeVar("W", bound=Writing)

PERMISSION_SECONDS = 6
SILENT_SECONDS = 15
CLOCKS_DIFFER_SECONDS = 600


class _Level(Model):
    permission: str


@topic.handles(wire.READ_ISSUE)
async def read_issue(sources: Sources, request: wire.OneIssue, call: Call) -> Issue:
    return await (await connect(sources)).repository(request.repo).get(f"/issues/{request.number}", Issue)


@topic.handles(wire.READ_OPEN_ISSUES)
async def read_open_issues(sources: Sources, request: wire.InRepository, call: Call) -> Page[Issue]:
    issues = await (await connect(sources)).repository(request.repo).every("/issues?direction=asc", Issue)
    return Page(items=[issue.model_copy(update={"body": None}) for issue in issues if not issue.pull_request])


@topic.handles(wire.READ_STANDING)
async def read_standing(sources: Sources, request: wire.OneIssue, call: Call) -> wire.Standing:
    api = (await connect(sources)).repository(request.repo)
    try:
        issue = await api.get(f"/issues/{request.number}", Issue, remember=True)
    except Gone:  # A 404 may only mean that the token has lost its access.
        return wire.Standing(now=None)
    return wire.Standing(now=issue, waits_for=await waited_for(api, request.number))


@topic.handles(wire.READ_PERMISSION)
async def read_permission(sources: Sources, request: wire.OneUser, call: Call) -> wire.Permission:
    """Events wait for this, so it gives up soon, and does not wait again for a GitHub that has just been silent."""
    if not credentials_of(sources) or (client := await connect(sources)).silent_until > time.time():
        return wire.Permission(push=None)
    push, path = None, f"/collaborators/{quote(request.login, safe='')}/permission"
    try:
        async with asyncio.timeout(PERMISSION_SECONDS):
            with suppress(NotFound):
                push = (await client.repository(request.repo).get(path, _Level)).permission in ("admin", "write")
            if not push and (await client.own_login()).lower() == request.login.lower():
                push = True
    except TimeoutError:
        client.silent_until = time.time() + SILENT_SECONDS
    except Problem:
        pass
    return wire.Permission(push=push)


@topic.handles(wire.WRITE_CHANGE)
async def write_change(sources: Sources, request: Change, call: Call) -> Changed:
    client = await connect(sources)
    async with client.changing:  # A retry looks for the first try's work only once that has ended.
        api = client.repository(request.repo)
        return await (_open(api, request) if request.number is None else _alter(api, request))


async def _write_once(api: "RepositoryApi", change: Change, path: str, model: type[W], **fields: object) -> W:
    if change.tried_at:
        mark, since = change.body.rpartition("\n")[2], stamp(change.tried_at - CLOCKS_DIFFER_SECONDS)
        recent = await api.every(f"{path}?{'state=all&' * (model is Issue)}since={since}", model)
        if made := [each for each in recent if (each.body or "").rstrip().endswith(mark)]:
            return min(made, key=lambda each: each.id)
    return model.model_validate_json((await api.call("POST", path, {"body": change.body, **fields})).content)


def _arrival(change: Change, repository: Repository, event: str, action: str, issue: Issue, **parts: Any) -> Arrival:
    payload = Payload(action=action, repository=repository, issue=issue, **parts)
    return Arrival(way="command", id=f"{change.id} {action} {payload.label}", event=event, payload=payload)


async def _open(api: "RepositoryApi", change: Change) -> Changed:
    repository = await api.get("", Repository)
    issue = await _write_once(api, change, "/issues", Issue, title=change.title, labels=change.add_labels)
    return Changed(issue=issue, url=issue.html_url, arrivals=[_arrival(change, repository, "issues", "opened", issue)])


async def _alter(api: "RepositoryApi", change: Change) -> Changed:
    """The comment goes first, so that it comes with the issue to whoever takes that over."""
    path, arrivals = f"/issues/{change.number}", []
    repository, issue = await api.get("", Repository), await api.get(path, Issue)
    url, sender = issue.html_url, None
    if change.body:
        comment = await _write_once(api, change, f"{path}/comments", Comment)
        url, sender = comment.html_url, comment.user
        arrivals.append(_arrival(change, repository, "issue_comment", "created", issue, comment=comment))
    elif change.add_labels or change.close:
        with suppress(Problem):
            sender = wire.User(login=await api.client.own_login())

    have = {label.name.casefold(): label.name for label in issue.labels}
    for key, name in {label.casefold(): label for label in change.add_labels}.items():
        if not have.pop(key, None):
            await api.call("POST", f"{path}/labels", {"labels": [name]})
            issue = await api.get(path, Issue)
            arrivals.append(
                _arrival(change, repository, "issues", "labeled", issue, label=Label(name=name), sender=sender)
            )
    for key, name in have.items():
        if any(fnmatchcase(key.replace(" ", ""), pattern) for pattern in change.remove_labels):
            with suppress(NotFound):
                await api.call("DELETE", f"{path}/labels/{quote(name, safe='')}")
            issue = await api.get(path, Issue)
            arrivals.append(
                _arrival(change, repository, "issues", "unlabeled", issue, label=Label(name=name), sender=sender)
            )
    if change.close and issue.state == "open":
        closed = await api.call("PATCH", path, {"state": "closed", "state_reason": "completed"})
        issue = Issue.model_validate_json(closed.content)
        arrivals.append(_arrival(change, repository, "issues", "closed", issue, sender=sender))
    # If it was so already, the router may not have heard yet.
    arrivals.append(Arrival(way="poll", id="", event="issues", payload=Payload(repository=repository, issue=issue)))
    return Changed(issue=issue, url=url, arrivals=arrivals)
