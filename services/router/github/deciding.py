"""From a stored event to its messages, or to the reason why there are none."""

import time

from sqlalchemy import bindparam
from sqlmodel import select

from services.router import events, hops
from services.router.directory import find_agent
from services.router.events import SourceEvent
from services.router.github import dependencies, known, plain_gh, wording, work
from services.router.github.happenings import Happening, happening_of, signer, text_of
from services.router.github.routing import Occasion, Route, Target, named_in, route
from services.router.github.tables import IssueWrite, KnownIssue
from services.router.github.trust import is_trusted
from services.router.github.work import Round
from services.router.swarms import seams
from services.router.tables import Agent
from shared.contracts.alerts import AlertRaised
from shared.contracts.github_wire import Arrival
from shared.database import Transaction

WATCH_NOTICE_SECONDS = 1800
WRITE_SECONDS = 600  # Generous, as GitHub's clock is not ours.
INTRODUCTIONS = ("opened", "labeled", "reopened")

OF_THREAD = select(SourceEvent).where(SourceEvent.thread == bindparam("thread"))
_HELD = OF_THREAD.where(SourceEvent.outcome == "held")


def read(event: SourceEvent) -> tuple[Arrival, Happening]:
    happening = happening_of(arrival := Arrival.model_validate_json(event.data))
    assert happening
    return arrival, happening


def decide(now: Round, event: SourceEvent, arrival: Arrival, happening: Happening) -> None:
    """Raises MustAsk, and has then changed nothing."""
    tx, repo_id, before = now.tx, event.thread.partition("#")[0], now.tx.find(KnownIssue, event.thread)
    ours = arrival.way == "command"
    vouched = bool(before and before.admitted) or (
        (ours and happening.kind == "opened") or is_trusted(now.router, tx, repo_id, happening.issue)
    )
    trusted = not happening.writing or ours or is_trusted(now.router, tx, repo_id, happening.writing)

    issue = known.update_issue(tx, event.thread, event.subject.partition("#")[0], happening)
    if vouched and not issue.admitted:
        issue = admit(tx, issue, happening, "trusted")
    author = _author(tx, issue, happening) if trusted else None
    if trusted and not author and not ours and (happening.writing or issue.admitted == "trusted"):
        author = plain_gh.author(tx, event.id, issue, happening)
    work.follow(now, issue, author, closed=happening.kind == "closed")
    if happening.kind == "closed":
        for name in known.names_of(tx, repo_id):
            seams.issue_closed(now.router, tx, name, issue.number)

    decided = plan(tx, issue, happening, author)
    by_stranger = issue.admitted != "trusted" and happening.actor == issue.opener
    if not trusted and happening.writing:
        _hold(now, event, decided, happening.actor, text_of(happening.writing))
    elif happening.kind in INTRODUCTIONS and (not issue.admitted or (by_stranger and happening.kind == "reopened")):
        _hold_issue(now, event, decided, issue, happening)
    elif by_stranger and not issue.admitted and not happening.writing:
        tx.update(SourceEvent, event.id, outcome="ignored", reason="It is a stranger's, and was never let through.")
    else:
        deliver(now, event.id, issue, happening, decided, author)
    dependencies.follow(now, issue)


def admit(tx: Transaction, issue: KnownIssue, happening: Happening, how: str) -> KnownIssue:
    tx.update(KnownIssue, issue.key, admitted=how, title=happening.issue.title, body=text_of(happening.issue))
    return tx.get(KnownIssue, issue.key)


def plan(tx: Transaction, issue: KnownIssue, happening: Happening, author: str | None) -> Route:
    assert happening.kind
    if happening.says_nothing:
        return Route(reason="The review says nothing itself. Its inline comments are events of their own.")
    return route(Occasion(happening.kind, issue.labels, happening.label, author), known.team_for(tx, issue))


def _author(tx: Transaction, issue: KnownIssue, happening: Happening) -> str | None:
    """The id of the agent that did it. The account does not tell, as all may share one."""
    for name in known.names_of(tx, issue.repo_id) if happening.opposite else ():
        for write in tx.all(work.WRITES, subject=f"{name}#{issue.number}"):
            if happening.name in write.expected and abs(happening.at - write.at) < WRITE_SECONDS:
                tx.update(IssueWrite, write.id, expected=[each for each in write.expected if each != happening.name])
                return write.agent_id
    if happening.writing:
        names = [signer(happening.writing)]
    elif issue.admitted == "trusted" and happening.is_the_opening:
        names = [signer(happening.issue), *named_in(issue.labels, "from")]
    else:
        return None
    return next((agent.id for name in names if name and (agent := find_agent(tx, name))), None)


def deliver(
    now: Round, event_id: int, issue: KnownIssue, happening: Happening, decided: Route, author: str | None
) -> None:
    """Every recipient is recorded in this transaction, so before the first of them is offered anything."""
    tx = now.tx
    writer = tx.find(Agent, author) if author else None
    hop, name = (hops.next_hop(tx, writer.id), writer.name) if writer else (0, happening.actor)
    for target in decided.targets:
        agent = tx.get(Agent, target.agent_id)
        note = work.assign(now, issue, target, event_id, author, hop) if target.assigns else None
        if note := note or _why_not_now(tx, issue, happening, target):
            events.add_recipient(tx, event_id, agent, target.why, note=note)
        else:
            text, expires = wording.news(happening, issue, target, name), WATCH_NOTICE_SECONDS * (target.why == "watch")
            events.add_recipient(
                tx, event_id, agent, target.why, work.send(now, agent, issue, text, author, hop, expires)
            )
    outcome = "routed" if decided.targets else "ignored"
    tx.update(SourceEvent, event_id, outcome=outcome, reason=decided.reason, held_text=None)


def _why_not_now(tx: Transaction, issue: KnownIssue, happening: Happening, target: Target) -> str | None:
    if target.assigns or target.why == "from" or not (theirs := work.find(tx, issue, target.agent_id)):
        return "It had been closed by then." if happening.kind == "opened" and not issue.open else None
    if theirs.state == "waiting":
        return "It will come with the issue, which waits in the agent's queue."
    never_came = theirs.state in ("recalled", "dropped") and not issue.open
    return "The issue was closed before the agent got it." if never_came else None


def _hold_issue(now: Round, event: SourceEvent, decided: Route, issue: KnownIssue, happening: Happening) -> None:
    """Its opening and each of its labels are events, and the owner is asked once."""
    held = [each for each in now.tx.all(_HELD, thread=issue.key) if each.kind.split()[0] in INTRODUCTIONS]
    if held:
        now.tx.update(SourceEvent, event.id, outcome="ignored", reason=f"The issue is held as event {held[0].id}.")
    else:
        _hold(now, event, decided, issue.opener, f"{happening.issue.title}\n\n{text_of(happening.issue)}".strip())


def _hold(now: Round, event: SourceEvent, decided: Route, login: str, text: str) -> None:
    """Agents can read alerts, so the alert has none of the text."""
    if not decided.targets:
        now.tx.update(SourceEvent, event.id, outcome="ignored", reason=decided.reason, held_text=text)
        return
    reason = f"{login} is not known to have push access."
    now.tx.update(SourceEvent, event.id, outcome="held", reason=reason, held_text=text)
    alert = AlertRaised(
        key=alert_key(event),
        kind="held_event",
        agent_id=decided.targets[0].agent_id,
        text=f"What {login} wrote on {event.subject} is held, as they are not known to have push access. Read it with "
        f"`backline events --held`, then run `backline events release {event.id}` or `drop {event.id}`.",
        at=time.time(),
    )
    now.router.outbox.add(now.tx, alert)


def alert_key(event: SourceEvent) -> str:
    return f"held_event:{event.id}:{event.received_at}"
