"""Each agent's queue of issues. It is handed one at a time."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from sqlalchemy import bindparam
from sqlmodel import col, select, update

from services.router import events, queue
from services.router.context import Router
from services.router.events import Recipient, SourceEvent
from services.router.github import known, wording
from services.router.github.happenings import happening_of, signer, text_of
from services.router.github.routing import Target, named_in
from services.router.github.tables import IssueWrite, KnownIssue, Link, Work
from services.router.naming import name_key
from services.router.swarms import seams
from services.router.tables import Agent, Message
from services.router.threads import reporting
from shared.contracts.github_wire import Arrival, Change
from shared.database import Transaction
from shared.errors import Conflict, NotFound, TryLater
from shared.ids import new_id

SENDER = "github"
BLOCKING, UNBLOCKS, ORDINARY, BLOCKED = range(4)
LIVE = ("waiting", "handed")
COMMENTS_HANDED = 20

ORDER = col(Work.rank), col(Work.created_at), col(Work.number)
_OF_AGENT = select(Work).where(Work.agent_id == bindparam("agent_id"))
_NEXT = _OF_AGENT.where(Work.state == "waiting").order_by(*ORDER).limit(1)
_OUT = _OF_AGENT.where((col(Work.state) == "handed") | (col(Work.state) == "recalled"))
_OF_ISSUE = select(Work).where(Work.issue_key == bindparam("issue_key"))
OPEN_BLOCKER = select(Link).where(Link.waiter == bindparam("github_id"), col(Link.open)).limit(1)
WAITERS = select(Link).where(Link.blocker == bindparam("github_id"))
WRITES = select(IssueWrite).where(IssueWrite.subject == bindparam("subject")).order_by(col(IssueWrite.at).desc())
_COMMENTS = (
    select(SourceEvent)
    .where(SourceEvent.thread == bindparam("thread"), SourceEvent.kind == "comment")
    .where(col(SourceEvent.held_text).is_(None), SourceEvent.outcome != "checking")
    .order_by(col(SourceEvent.id).desc())
    .limit(COMMENTS_HANDED)
)
_HANDED = (
    update(Recipient)
    .where(col(Recipient.event_id) == bindparam("event"), col(Recipient.agent_id) == bindparam("agent"))
    .values(message_id=bindparam("message"), note=None)
)


@dataclass
class Round:
    """One transaction's events. Queues move once all are in, so that the best of a batch goes first."""

    router: Router
    tx: Transaction
    touched: set[str] = field(default_factory=set)


@contextmanager
def one_round(router: Router, tx: Transaction) -> Iterator[Round]:
    yield (now := Round(router, tx))
    for agent_id in sorted(now.touched):
        advance(router, tx, agent_id)


def send(
    now: Round, agent: Agent, issue: KnownIssue, text: str, author: str | None = None, hop: int = 0, expires: float = 0
) -> str:
    """The event is stored already, so a full queue refuses nothing."""
    draft = queue.Draft(key := new_id(), SENDER, key, text, via=wording.via(issue), author=author, hop=hop)
    draft.expires_in = expires or None
    queue.enqueue(now.router, now.tx, agent, draft, SENDER)
    return key


def _rank(tx: Transaction, issue: KnownIssue) -> int:
    if tx.first(OPEN_BLOCKER, github_id=issue.github_id):
        return BLOCKED
    if "blocking" in map(name_key, issue.labels):
        return BLOCKING
    return UNBLOCKS if tx.first(WAITERS, github_id=issue.github_id) else ORDINARY


def _is_wanted(issue: KnownIssue, agent_id: str, as_owner: bool) -> bool:
    names = named_in(issue.labels, "for")
    return issue.open and (agent_id in map(issue.named.get, names) if names else as_owner)


def _is_pending(message: Message | None) -> bool:
    return bool(message and not message.finished_at and message.outcome != "uncertain")


def find(tx: Transaction, issue: KnownIssue, agent_id: str) -> Work | None:
    return tx.find(Work, f"{issue.key} {agent_id}")


def assign(now: Round, issue: KnownIssue, target: Target, event_id: int, author: str | None, hop: int) -> str | None:
    """Returns why no message is sent now. A pull request's is the caller's to send."""
    tx, as_owner = now.tx, target.why == "owner"
    work, wanted = find(tx, issue, target.agent_id), _is_wanted(issue, target.agent_id, as_owner)
    if work and work.state in (*LIVE, "noticed"):
        return "It has been given this already."
    now.touched.add(target.agent_id)
    if work and wanted and work.state == "recalled":
        tx.update(Work, work.key, state="handed")
        return "It has been given this already."
    if wanted or not work:
        tx.put(
            Work, f"{issue.key} {target.agent_id}", issue_key=issue.key, agent_id=target.agent_id, as_owner=as_owner,
            state="dropped" if not wanted else "noticed" if issue.is_pull else "waiting", rank=_rank(tx, issue),
            created_at=issue.created_at, number=issue.number, event_id=event_id, author_id=author, hop=hop,
        )  # fmt: skip
    if not wanted:
        return "It had been closed by then."
    return None if issue.is_pull else "It waits in the agent's queue of issues."


def follow(now: Round, issue: KnownIssue, author: str | None = None, closed: bool = False) -> None:
    """Bring the queues in step with an issue that has changed."""
    tx = now.tx
    for work in tx.all(_OF_ISSUE, issue_key=issue.key):
        if work.state not in (*LIVE, "noticed") or not (agent := tx.find(Agent, work.agent_id)):
            continue
        if not closed and _is_wanted(issue, agent.id, work.as_owner):
            if (rank := _rank(tx, issue)) != work.rank:
                tx.update(Work, work.key, rank=rank)
                now.touched.add(agent.id)
            continue
        now.touched.add(agent.id)
        # If it answers the message that is on offer, that has arrived, and the report of it is on its way.
        own_doing = author == agent.id or _gave_it_up(tx, issue, work)
        answered = own_doing and agent.offered_id == work.message_id
        if work.state == "waiting":
            _drop(tx, work)
        elif work.state == "handed" and not answered and _is_pending(tx.first(queue.BY_ID, id=work.message_id)):
            tx.update(Work, work.key, state="recalled")
        else:
            tx.update(Work, work.key, state="done")
            if work.state == "handed" and issue.open and not closed and not own_doing:
                send(now, agent, issue, wording.taken_away(issue))


def _gave_it_up(tx: Transaction, issue: KnownIssue, work: Work) -> bool:
    """Any event may carry the issue as a handover left it, and come before the handover's own."""
    if not (message := tx.first(queue.BY_ID, id=work.message_id)):
        return False
    for name in known.names_of(tx, issue.repo_id):
        for write in tx.all(WRITES, subject=f"{name}#{issue.number}"):
            change, refused = Change.model_validate_json(write.change), write.state == "answered" and not write.result
            since_it_came = write.agent_id == work.agent_id and write.at >= message.created_at
            if since_it_came and (change.close or change.add_labels) and not refused:
                return True
    return False


def _drop(tx: Transaction, work: Work, why: str = "It was closed or relabelled while it waited.") -> None:
    tx.update(Work, work.key, state="dropped")
    mine = col(Recipient.event_id) == work.event_id, col(Recipient.agent_id) == work.agent_id
    tx.execute(update(Recipient).where(*mine).values(note=why))


def _next(tx: Transaction, agent_id: str) -> Work | None:
    while (work := tx.first(_NEXT, agent_id=agent_id)) and work.as_owner:
        issue = tx.get(KnownIssue, work.issue_key)
        if not seams.working_on(tx, issue.repo, issue.number):
            break
        _drop(tx, work, "A swarm took it while it waited.")
    return work


def advance(router: Router, tx: Transaction, agent_id: str, being_pasted: str | None = None) -> None:
    """Take back what is unwanted or outranked and has not arrived, then hand over the next issue if there is room."""
    if not (agent := tx.find(Agent, agent_id)):
        return
    best, holding = _next(tx, agent_id), []
    for work in tx.all(_OUT, agent_id=agent_id):
        message, recalled = tx.first(queue.BY_ID, id=work.message_id), work.state == "recalled"
        outranked = best and (best.rank, best.created_at, best.number) < (work.rank, work.created_at, work.number)
        if message and _is_pending(message) and message.id != being_pasted and (recalled or outranked):
            if agent.offered_id == message.id:
                tx.after_commit(_take_back, router, agent_id, message.id)
                return
            why = "The issue was closed or relabelled." if recalled else "Another issue goes first."
            queue.finish(router, tx, message, "cancelled", why)
            _drop(tx, work) if recalled else tx.update(Work, work.key, state="waiting")
        elif message and message.outcome in ("cancelled", "failed"):
            tx.update(Work, work.key, state="dropped")
        elif recalled:
            tx.update(Work, work.key, state="done")
            issue = tx.get(KnownIssue, work.issue_key)
            if not _gave_it_up(tx, issue, work):
                send(Round(router, tx), tx.get(Agent, agent_id), issue, wording.taken_away(issue))
        else:
            holding.append(work)
    # A blocked issue leaves room for another, or an agent could never get the sub-issues of its own.
    if best and all(work.rank == BLOCKED and best.rank != BLOCKED for work in holding):
        _hand(Round(router, tx), tx.get(Agent, agent_id), best)
    reporting.settle(router, tx, agent_id)  # What was taken back may be all that the owner's work waited for.


def _take_back(router: Router, agent_id: str, message_id: str) -> None:
    async def keep_trying() -> None:
        while True:
            with suppress(TryLater):
                try:
                    await queue.withdraw(router, agent_id, [message_id], lambda tx: advance(router, tx, agent_id))
                except (Conflict, NotFound):
                    await router.database.run(lambda tx: advance(router, tx, agent_id, message_id))
                return
            await asyncio.sleep(0.25)

    router.spawn(keep_trying())


def _hand(now: Round, agent: Agent, work: Work) -> None:
    """With the comments that the agent has not been sent, such as the notes of whoever handed it over."""
    tx, issue, comments = now.tx, now.tx.get(KnownIssue, work.issue_key), []
    for event in reversed(tx.all(_COMMENTS, thread=issue.key)):
        sent = any(
            each.agent_id == agent.id and each.message_id for each in tx.all(events.RECIPIENTS, event_id=event.id)
        )
        happening = happening_of(Arrival.model_validate_json(event.data))
        if happening and happening.writing and not sent:
            comments.append((signer(happening.writing) or happening.actor, text_of(happening.writing)))
    text = wording.assignment(issue, comments, work.rank == BLOCKED)
    message_id = send(now, agent, issue, text, work.author_id, work.hop)
    tx.update(Work, work.key, state="handed", message_id=message_id)
    tx.execute(_HANDED, event=work.event_id, agent=agent.id, message=message_id)
