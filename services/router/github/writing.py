"""`issue create`, `comment` and `done`. What GitHub answers is routed at once, without waiting for a poll."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from hashlib import sha256

from sqlmodel import select
from sqlmodel.sql.expression import SelectOfScalar

from services.router import hops, queue
from services.router.context import Router
from services.router.directory import calling_agent, named_agent
from services.router.github import known, naming, work
from services.router.github.deciding import WRITE_SECONDS
from services.router.github.happenings import signed
from services.router.github.intake import take_in
from services.router.github.routing import named_in
from services.router.github.tables import IssueWrite
from services.router.naming import name_key
from services.router.tables import Agent
from shared.contracts import github as contract
from shared.contracts.base import Call
from shared.contracts.github import Writes, Written
from shared.contracts.github_wire import WRITE_CHANGE, Change, Changed, GitHubSpoke
from shared.database import Transaction
from shared.errors import Conflict, Invalid, NotAllowed, NotFound, Problem, TryLater
from shared.topic import Topic

log = logging.getLogger(__name__)
topic = Topic[Router]()

RESUME_TRIES = 60
Plan = Callable[[Transaction, Agent | None], Change]


@topic.handles(contract.CREATE_ISSUE)
async def create(router: Router, request: contract.CreateIssue, call: Call) -> Written:
    def plan(tx: Transaction, caller: Agent | None) -> Change:
        if named_in(request.labels, "from") and caller:
            raise Invalid("The hub adds your `from:` label itself; leave it out.")
        workers = [named_agent(tx, name, call) for name in (*request.to, *named_in(request.labels, "for"))]
        labels = [label for label in request.labels if not named_in([label], "for")] + ["blocking"] * request.blocking
        labels += [f"for:{agent.name}" for agent in workers] + ([f"from:{caller.name}"] if caller else [])
        if request.repo:
            repo = naming.tracked_repository(tx, request.repo)
        else:
            repo = naming.default_repository(tx, [*workers, *filter(None, [caller])], "--repo acme/app")
        return Change(id="", repo=repo, title=request.title, body=request.body, add_labels=[*dict.fromkeys(labels)])

    return await _write(router, request, call, plan)


@topic.handles(contract.COMMENT_ON_ISSUE)
async def comment(router: Router, request: contract.CommentOnIssue, call: Call) -> Written:
    def plan(tx: Transaction, caller: Agent | None) -> Change:
        repo, number = naming.issue_meant(tx, request.issue, caller)
        return Change(id="", repo=repo, number=number, body=request.text)

    return await _write(router, request, call, plan)


@topic.handles(contract.FINISH_ISSUE)
async def finish(router: Router, request: contract.FinishIssue, call: Call) -> Written:
    def plan(tx: Transaction, caller: Agent | None) -> Change:
        repo, number = naming.issue_meant(tx, request.issue, caller)
        change = Change(id="", repo=repo, number=number, body=request.text, close=not request.to)
        if request.to:
            heir, issue = named_agent(tx, request.to, call), known.find_issue(tx, repo, number)
            change.add_labels = [f"for:{heir.name}"]
            if not caller:
                change.remove_labels = ["for:*"]
            elif caller.id != heir.id:
                earlier = [name for name, whose in issue.named.items() if whose == caller.id] if issue else []
                change.remove_labels = [f"for:{name}" for name in {caller.name_key, *earlier}]
        return change

    return await _write(router, request, call, plan)


async def _write(router: Router, request: Writes, call: Call, plan: Plan) -> Written:
    write_id = sha256(f"{call.agent_id} {request.key or call.id}".encode()).hexdigest()[:24]
    content = f"{call.agent_id} {type(request).__name__} {request.model_dump_json(exclude={'key'})}"
    digest = sha256(content.encode()).hexdigest()[:32]

    def begin(tx: Transaction) -> tuple[IssueWrite, bool]:
        """Says whether it is a repeat. Whoever got no answer may well try again without the key."""
        unanswered = _recent().where(IssueWrite.digest == digest, IssueWrite.state != "answered")
        if not (earlier := tx.find(IssueWrite, write_id) or tx.first(unanswered)):
            caller = calling_agent(tx, call) if call.agent_id else None
            _store(tx, plan(tx, caller), write_id, digest, caller)
            return tx.get(IssueWrite, write_id), False
        if earlier.digest != digest:
            raise Conflict("That key was used for another change; give each its own key.")
        tx.update(IssueWrite, earlier.id, state="answered" if earlier.result else "running")
        return earlier, True

    write, again = await router.database.run(begin)
    if write.result:
        return Written.model_validate_json(write.result)
    return await _make(router, write, again, "answered")


def _recent() -> SelectOfScalar[IssueWrite]:
    return select(IssueWrite).where(IssueWrite.at > time.time() - WRITE_SECONDS)


async def _make(router: Router, write: IssueWrite, again: bool, state: str) -> Written:
    change = Change.model_validate_json(write.change).model_copy(update={"tried_at": write.at if again else None})
    try:
        changed = await router.bus.call(WRITE_CHANGE, change)
    except TryLater:
        if state == "answered":  # With no caller to try again, it stays `running` for the next start to complete.
            await router.database.run(lambda tx: tx.update(IssueWrite, write.id, state="unsure"))
        raise
    except Problem as problem:
        gone = isinstance(problem, NotFound) and change.close
        await router.database.run(lambda tx: _abandon(router, tx, change, gone))
        raise

    def end(tx: Transaction) -> Written:
        take_in(router, tx, GitHubSpoke(arrivals=changed.arrivals, asked_as=change.repo))
        result = _result(change, changed, held=hops.is_too_deep(router, write.hop))
        tx.update(IssueWrite, write.id, result=result.model_dump_json(), state=state)
        return result

    return await router.database.run(end)


@topic.at_start
async def resume(router: Router) -> None:
    """A crash between a last comment and its close must not leave the issue open, and its agent's queue stopped."""

    async def complete(write: IssueWrite) -> None:
        for _ in range(RESUME_TRIES):
            await asyncio.sleep(1)  # `sources` is starting too.
            with suppress(TryLater):
                try:
                    await _make(router, write, True, "unsure")
                except (Conflict, Invalid, NotAllowed, NotFound) as problem:
                    log.warning("A change to %s was not completed: %s", write.subject, problem)
                return

    for write in await router.database.run(lambda tx: tx.all(_recent().where(IssueWrite.state == "running"))):
        router.spawn(complete(write))


def _store(tx: Transaction, change: Change, write_id: str, digest: str, caller: Agent | None) -> None:
    change.id = write_id
    if change.body or change.number is None:
        change.body = signed(change.body, caller.name if caller else None, write_id)
    expected = ["closed"] * change.close + [f"labeled {name_key(label)}" for label in change.add_labels]
    expected += [f"unlabeled {label}" for label in change.remove_labels]
    tx.insert(
        IssueWrite, id=write_id, digest=digest, subject=f"{change.repo.lower()}#{change.number}", expected=expected,
        agent_id=caller.id if caller else None, change=change.model_dump_json(), at=time.time(), state="running",
        hop=hops.next_hop(tx, caller.id) if caller else 0,
    )  # fmt: skip


def _abandon(router: Router, tx: Transaction, change: Change, gone: bool) -> None:
    """An issue that is deleted or hidden from the hub must not stop its agent's queue for ever."""
    tx.update(IssueWrite, change.id, expected=[], state="answered")
    if gone and change.number and (issue := known.find_issue(tx, change.repo, change.number)):
        with work.one_round(router, tx) as now:
            work.follow(now, issue, closed=True)


def _result(change: Change, changed: Changed, held: bool) -> Written:
    labels = [label.name for label in changed.issue.labels]
    detail = None
    if lost := [label for label in change.add_labels if name_key(label) not in map(name_key, labels)]:
        detail = f"GitHub dropped the labels {', '.join(lost)}, as it does when the hub's account may not push."
    if held:
        detail = f"It is on GitHub, but no agent is told yet. {queue.TOO_DEEP_DETAIL}"
    return Written(
        id=f"{change.repo}#{changed.issue.number}",
        url=changed.url,
        state=changed.issue.state,
        labels=labels,
        outcome="held" if held else "stored",
        detail=detail,
    )
