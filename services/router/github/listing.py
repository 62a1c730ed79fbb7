"""`issue list`, and the repositories that `status` shows."""

from collections import defaultdict

from sqlalchemy import bindparam
from sqlmodel import col, select

from services.router import events
from services.router.context import Router
from services.router.directory import named_agent
from services.router.events import SourceEvent
from services.router.github import known, naming, wording, work
from services.router.github.routing import named_in
from services.router.github.tables import KnownIssue, Work
from services.router.github.trust import MustAsk, is_trusted
from services.router.swarms import seams
from services.router.tables import Agent
from shared.contracts import github as contract
from shared.contracts.base import Call, Nothing, Page
from shared.contracts.github import IssueView, RepositoryView
from shared.contracts.github_wire import READ_OPEN_ISSUES, InRepository, Issue
from shared.database import Transaction
from shared.topic import Topic

topic = Topic[Router]()

_LAST = select(SourceEvent).where(SourceEvent.scope == bindparam("scope")).order_by(col(SourceEvent.id).desc()).limit(1)


def _queues(tx: Transaction, agent: Agent | None) -> list[IssueView]:
    query = (
        select(Agent.name, Work.state, Work.rank, Work.issue_key)
        .where(Agent.id == Work.agent_id, col(Work.state).in_(work.LIVE))
        .order_by(Agent.name_key, Work.state, *work.ORDER)
    )
    views = []
    for name, state, rank, key in tx.execute(query.where(Agent.id == agent.id) if agent else query).all():
        issue = tx.get(KnownIssue, key)
        views.append(
            IssueView(
                id=wording.reference(issue), title=issue.title, url=issue.url, labels=issue.labels, agent=name,
                place="blocked" if rank == work.BLOCKED else "current" if state == "handed" else "waiting",
            )
        )  # fmt: skip
    return views


@topic.handles(contract.LIST_ISSUES)
async def list_issues(router: Router, request: contract.ListIssues, call: Call) -> Page[IssueView]:
    def read(tx: Transaction) -> tuple[Agent | None, list[IssueView], str | None]:
        agent = named_agent(tx, request.agent, call) if request.agent else None
        return agent, _queues(tx, agent), request.repo and naming.tracked_repository(tx, request.repo)

    agent, queued, repo = await router.database.run(read)
    if not repo:
        return Page(items=queued)
    found, by_url = (
        await router.bus.call(READ_OPEN_ISSUES, InRepository(repo=repo)),
        {each.url: each for each in queued},
    )

    def title(tx: Transaction, issue: Issue) -> str | None:
        if (ours := known.find_issue(tx, repo, issue.number)) and ours.admitted and call.agent_id:
            return ours.title
        try:
            return issue.title if not call.agent_id or is_trusted(router, tx, known.id_of(tx, repo), issue) else None
        except MustAsk:
            return None

    def describe(tx: Transaction) -> list[IssueView]:
        views = []
        for issue in found.items:
            labels = [label.name for label in issue.labels]
            if in_queue := by_url.get(issue.html_url):
                views.append(in_queue)
            elif not agent or agent.name_key in named_in(labels, "for"):
                name, whose = f"{repo}#{issue.number}", ", ".join(named_in(labels, "for")) or None
                views.append(
                    IssueView(
                        id=name, title=title(tx, issue), url=issue.html_url, labels=labels, agent=whose, place=None
                    )
                )
        return views

    return Page(items=await router.database.run(describe))


@topic.handles(contract.LIST_REPOSITORIES)
async def list_repositories(router: Router, request: Nothing, call: Call) -> Page[RepositoryView]:
    def read(tx: Transaction) -> list[RepositoryView]:
        members, owners, watchers = seams.member_ids(tx), defaultdict(list), defaultdict(list)
        for agent in tx.all(select(Agent).order_by(Agent.name_key)):
            if agent.repo and agent.id not in members:
                owners[agent.repo.lower()].append(agent.name)
            for repo in agent.watches:
                watchers[repo.lower()].append(agent.name)
        views = []
        for repo in naming.tracked(tx):
            lasts = [event for name in known.other_names(tx, repo) for event in tx.all(_LAST, scope=name)]
            last = events.view(tx, max(lasts, key=lambda event: event.id), call) if lasts else None
            key = repo.lower()
            views.append(RepositoryView(name=repo, owners=owners[key], watchers=watchers[key], last_event=last))
        return views

    return Page(items=await router.database.run(read))
