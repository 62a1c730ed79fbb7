"""Sub-issues and dependencies. To the queue they are the same: one issue waits for another."""

import time

from sqlalchemy import bindparam
from sqlmodel import col, delete, select

from services.router import events
from services.router.github import known, wording, work
from services.router.github.routing import Occasion, route
from services.router.github.tables import KnownIssue, Link
from services.router.github.work import Round
from services.router.tables import Agent
from shared.contracts.github_wire import Arrival, Dependencies, Dependency
from shared.ids import new_id

_OF_WAITER = select(Link).where(Link.waiter == bindparam("github_id"))


def take_link(now: Round, arrival: Arrival) -> bool:
    """From a webhook. Says whether it names a link."""
    payload = arrival.payload
    waiter, blocker = payload.parent_issue or payload.blocked_issue, payload.sub_issue or payload.blocking_issue
    if not waiter or not blocker:
        return False
    on = Dependency(
        kind="sub_issue" if payload.sub_issue else "blocked_by",
        id=blocker.id,
        open=blocker.state == "open",
        updated_at=blocker.updated_at,
    )
    if (payload.action or "").endswith("_removed"):
        now.tx.delete(Link, _key(waiter.id, on))
    else:
        _put(now, waiter.id, on)
    _reorder(now, waiter.id, blocker.id)
    return True


def replace(now: Round, read: Dependencies) -> None:
    before = now.tx.all(_OF_WAITER, github_id=read.issue_id)
    kept = {_put(now, read.issue_id, on) for on in read.on}
    for link in before:
        if link.key not in kept:
            now.tx.delete(Link, link.key)
    _reorder(now, read.issue_id, *(link.blocker for link in before), *(on.id for on in read.on))
    if any(link.open and link.key in kept for link in before):
        _tell_if_resolved(now, read.issue_id)


def follow(now: Round, issue: KnownIssue) -> None:
    """After this issue may have been closed or reopened."""
    for link in now.tx.all(work.WAITERS, github_id=issue.github_id):
        if link.open != issue.open:
            now.tx.update(Link, link.key, open=issue.open)
            _reorder(now, link.waiter)
            _tell_if_resolved(now, link.waiter)
    if not issue.open and (links := now.tx.all(_OF_WAITER, github_id=issue.github_id)):
        now.tx.execute(delete(Link).where(col(Link.waiter) == issue.github_id))
        _reorder(now, *(link.blocker for link in links))


def _key(waiter: int, on: Dependency) -> str:
    return f"{waiter} {on.kind} {on.id}"


def _put(now: Round, waiter: int, on: Dependency) -> str:
    ours = now.tx.first(known.BY_GITHUB_ID, github_id=on.id)
    is_open = ours.open if ours and ours.updated_at >= on.updated_at.timestamp() else on.open
    now.tx.put(Link, key := _key(waiter, on), waiter=waiter, blocker=on.id, open=is_open)
    return key


def _reorder(now: Round, *github_ids: int) -> None:
    for github_id in set(github_ids):
        if issue := now.tx.first(known.BY_GITHUB_ID, github_id=github_id):
            work.follow(now, issue)


def _tell_if_resolved(now: Round, github_id: int) -> None:
    tx, issue = now.tx, now.tx.first(known.BY_GITHUB_ID, github_id=github_id)
    if not issue or not issue.open or not issue.admitted or tx.first(work.OPEN_BLOCKER, github_id=github_id):
        return
    decided = route(Occasion("dependencies_resolved", issue.labels), known.team_for(tx, issue))
    event_id = events.store(
        tx, f"github resolved {new_id()}", "hub", source="github", scope=issue.repo.lower(), thread=issue.key,
        subject=wording.reference(issue), kind="dependencies_resolved", actor="", url=issue.url, at=time.time(),
        outcome="ignored" if decided.reason else "routed", reason=decided.reason, data="",
    )  # fmt: skip
    for target in decided.targets:
        agent, theirs = tx.get(Agent, target.agent_id), work.find(tx, issue, target.agent_id)
        if theirs and theirs.state == "waiting":
            events.add_recipient(tx, event_id, agent, target.why, note="The issue moves up in its queue.")
        else:
            events.add_recipient(tx, event_id, agent, target.why, work.send(now, agent, issue, wording.resolved(issue)))
