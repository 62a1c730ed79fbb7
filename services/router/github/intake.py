"""Every event is stored once, whichever way and however often it arrives, and is then decided."""

import time

from sqlalchemy import bindparam
from sqlmodel import col

from services.router import events
from services.router.context import Router
from services.router.events import SourceEvent
from services.router.github import dependencies, known, work
from services.router.github.deciding import OF_THREAD, decide
from services.router.github.happenings import SAME_MOMENT_SECONDS, Happening, happening_of
from services.router.github.tables import KnownIssue
from services.router.github.trust import MustAsk
from services.router.github.work import Round
from shared.contracts.github_wire import Arrival, GitHubSpoke
from shared.database import Transaction
from shared.topic import Topic
from shared.waiting import Changes

topic = Topic[Router]()

QUESTIONS = Changes()
"""Announced when an event waits for the permissions API."""
_CHECKING = OF_THREAD.where(SourceEvent.outcome == "checking").limit(1)
_RIVALS = OF_THREAD.where(
    (col(SourceEvent.kind) == bindparam("name")) | (col(SourceEvent.kind) == bindparam("opposite")),
    SourceEvent.at >= bindparam("since"),
).order_by(col(SourceEvent.at), col(SourceEvent.id))


@topic.consumes(GitHubSpoke)
def take_in(router: Router, tx: Transaction, event: GitHubSpoke) -> None:
    with work.one_round(router, tx) as now:
        for arrival in event.arrivals:
            _take(now, arrival, event.asked_as)
        for read in event.dependencies:
            dependencies.replace(now, read)


def _take(now: Round, arrival: Arrival, asked_as: str | None) -> None:
    tx, payload, happening = now.tx, arrival.payload, happening_of(arrival)
    repo = payload.repository.full_name if payload.repository else ""
    repo_id = known.note_repository(tx, payload.repository, asked_as) if payload.repository else ""
    thread = f"{repo_id}#{happening.issue.number}" if happening else ""
    if happening and arrival.way == "poll" and not happening.kind:
        return _refresh(now, thread, repo, happening)  # A poll shows that something changed, but not what.

    key = f"github {_identity(arrival, happening, thread)}"
    rivals = _rivals(tx, thread, happening) if happening and happening.kind and not _has_one_id(happening) else []
    if earlier := events.find(tx, key) or (happening and _twin(rivals, happening, arrival.way)):
        return events.arrived_again(tx, earlier, key, arrival.way)

    facts = {
        "source": "github",
        "scope": repo.lower(),
        "thread": thread,
        "subject": f"{repo}#{happening.issue.number}" if happening else repo,
        "kind": happening.name if happening and happening.kind else f"{arrival.event} {payload.action or ''}".strip(),
        "actor": happening.actor if happening else payload.sender.login if payload.sender else "",
        "url": (happening.writing or happening.issue).html_url if happening else "",
        "at": happening.at if happening else time.time(),
    }
    if not happening or not happening.kind or any(rival.at > happening.at for rival in rivals):
        reason = _without_routing(now, arrival, happening, thread, repo)
        events.store(tx, key, arrival.way, **facts, outcome="ignored", reason=reason, data="")
        return None
    behind_another = tx.first(_CHECKING, thread=thread)
    event_id = events.store(tx, key, arrival.way, **facts, outcome="checking", data=arrival.model_dump_json())
    if not behind_another:
        try:
            decide(now, tx.get(SourceEvent, event_id), arrival, happening)
        except MustAsk:
            tx.after_commit(QUESTIONS.announce)
    return None


def _has_one_id(happening: Happening) -> bool:
    return bool(happening.writing) or happening.kind == "opened"


def _identity(arrival: Arrival, happening: Happening | None, thread: str) -> str:
    if happening and _has_one_id(happening):
        return f"{thread} {happening.kind} {happening.writing.id if happening.writing else ''}"
    return f"{arrival.way} {arrival.id}"


def _rivals(tx: Transaction, thread: str, happening: Happening) -> list[SourceEvent]:
    """The same change and its opposite, from that moment on."""
    since = happening.at - SAME_MOMENT_SECONDS
    return [*tx.all(_RIVALS, thread=thread, name=happening.name, opposite=happening.opposite or "", since=since)]


def _twin(rivals: list[SourceEvent], happening: Happening, way: str) -> SourceEvent | None:
    """A close or a label has no id that a webhook and a poll share, so it is known by its moment."""
    near = [each for each in rivals if each.at <= happening.at + SAME_MOMENT_SECONDS]
    alike = (each for each in near if each.kind == happening.name)
    return next((each for each in alike if way not in each.ways or each is near[-1]), None)


def _without_routing(now: Round, arrival: Arrival, happening: Happening | None, thread: str, repo: str) -> str:
    """Use what there is to use, and return the reason."""
    if happening and happening.kind:
        return "A later event had overtaken it."
    if happening:
        _refresh(now, thread, repo, happening)
    if dependencies.take_link(now, arrival):
        return "It only changes the order of the queue."
    return "The webhook works." if arrival.event == "ping" else "Agents are not told of this kind of event."


def _refresh(now: Round, thread: str, repo: str, happening: Happening) -> None:
    """So that an issue that waits is handed over as it is now."""
    if now.tx.find(KnownIssue, thread) and not now.tx.first(_CHECKING, thread=thread):
        issue = known.update_issue(now.tx, thread, repo, happening)
        work.follow(now, issue)
        dependencies.follow(now, issue)
