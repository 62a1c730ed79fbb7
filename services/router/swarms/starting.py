"""`swarm create`. The swarm's row comes before anything else is made, so that a failed start can be undone."""

import asyncio
import time
from collections.abc import Mapping
from contextlib import suppress

from sqlmodel import col, select

from services.router import arrivals, launches, queue
from services.router.brief import brief_for
from services.router.context import Router
from services.router.directory import find_agent
from services.router.hosts import check_runtime, choose_host, discover
from services.router.naming import repository_from_origin
from services.router.swarms import briefs, ending, planning, seams, status
from services.router.swarms.tables import Swarm, SwarmMember
from services.router.tables import Agent, Template
from shared.contracts import swarms as contract
from shared.contracts.agents import ChangeOptions, StartAgent
from shared.contracts.base import Call
from shared.contracts.github_wire import READ_ISSUE, Issue, OneIssue
from shared.contracts.swarms import CreateSwarm, NewWorktree, Role, SwarmView
from shared.contracts.terminal import Project
from shared.contracts.turns import MessageArrived
from shared.database import Transaction
from shared.errors import Conflict, Invalid, Problem
from shared.ids import new_id
from shared.topic import Topic

topic = Topic[Router]()


@topic.handles(contract.CREATE_SWARM)
async def create(router: Router, request: CreateSwarm, call: Call) -> SwarmView:
    named, number = planning.parse_issue(request.issue)
    host_id, project = await _checkout(router, request, named)
    if not (repo := named or repository_from_origin(project.origin)):
        raise Invalid(f"{project.dir} is no checkout of a GitHub repository; write the issue as owner/name#{number}.")
    name = request.name or planning.default_name(repo, number)
    members = planning.cast(name, request.members)
    for member in members.values():
        member.runtime = member.runtime or request.runtime or router.settings.agents_default_runtime
        await check_runtime(router, host_id, member.runtime)
    await router.database.run(lambda tx: _check_free(tx, name, repo, number, members))
    issue = await _open_issue(router, repo, number)
    wanted = contract.PlanWorktree(
        checkout=project.dir, folder=f"{name}-swarm", branch=f"swarm/{name}", base=request.base or "HEAD"
    )
    worktree = await router.bus.call(contract.PLAN_WORKTREE, wanted, host_id)
    swarm_id = new_id()

    def record(tx: Transaction) -> Swarm:
        _check_free(tx, name, repo, number, members)
        if earlier := tx.first(select(Swarm).where(Swarm.name == name)):
            if earlier.kept and (earlier.host_id, earlier.dir) != (host_id, worktree.dir):
                raise Conflict(f"An earlier swarm {name} has work kept in {earlier.dir}; give this one another --name.")
            ending.dismiss_alert(router, tx, earlier)
            tx.delete(Swarm, earlier.id)
        about = {"repo": repo, "repo_key": repo.lower(), "number": number, "title": issue.title if issue else None}
        place = {"host_id": host_id, **worktree.model_dump(exclude={"commit"})}
        fresh = {"state": "starting", "ran": False, "kept": [], "created_at": time.time()}
        tx.insert(Swarm, id=swarm_id, name=name, **about, **place, **fresh)
        return tx.get(Swarm, swarm_id)

    failure = None
    async with router.lifecycle[swarm_id]:
        swarm = await router.database.run(record)
        try:
            await _start(router, swarm, worktree, members, issue)
        except Exception as error:
            failure = error
    if not failure:
        return await status.view(router, await router.database.run(lambda tx: tx.get(Swarm, swarm_id)))
    left = await ending.end(router, swarm_id, "It failed to start.")
    if not isinstance(failure, Problem):
        raise failure
    after = f"`backline swarm status {name}` shows what is left." if left else "Nothing is left of it."
    raise Problem.with_status(failure.status, f"The swarm did not start. {failure} {after}")


async def _checkout(router: Router, request: CreateSwarm, repo: str | None) -> tuple[str, Project]:
    """The folder that was named; else the current one, if it holds the repository; else its owner's."""
    host_id = await choose_host(router, request.host, request.caller_host)
    if folder := request.dir or (not repo and request.cwd):
        return host_id, await discover(router, host_id, folder)
    if not repo:
        raise Invalid("A number alone names no repository; give `dir`, or write the issue as owner/name#42.")
    with suppress(Invalid):
        here = await discover(router, host_id, request.cwd) if request.cwd else None
        if here and (repository_from_origin(here.origin) or "").lower() == repo.lower():
            return host_id, here
    not_members = select(Agent).where(col(Agent.id).not_in(select(SwarmMember.agent_id)))
    places = {
        (agent.host_id, agent.dir)
        for agent in await router.database.run(lambda tx: tx.all(not_members))
        if (agent.repo or "").lower() == repo.lower() and (request.host is None or agent.host_id == host_id)
    }
    if len(places) != 1:
        raise Invalid(f"{len(places)} checkouts of {repo} are known; run this in one, or name it with --dir.")
    host_id, folder = places.pop()
    return host_id, await discover(router, host_id, folder)


def _check_free(tx: Transaction, name: str, repo: str, number: int, members: Mapping[str, Role]) -> None:
    namesake = select(Swarm).where(Swarm.name == name, Swarm.state != "ended")
    if other := seams.working_on(tx, repo, number) or tx.first(namesake):
        raise Conflict(
            f"The swarm {other.name} is {other.state}, on {other.repo}#{other.number}; "
            f"see `backline swarm status {other.name}`."
        )
    for member in members:
        if find_agent(tx, member):
            raise Conflict(f"There is an agent named {member} already; give this swarm another --name.")


async def _open_issue(router: Router, repo: str, number: int) -> Issue | None:
    """None if the hub has no token."""
    try:
        issue = await router.bus.call(READ_ISSUE, OneIssue(repo=repo, number=number))
    except Conflict:
        return None
    if issue.pull_request or issue.state != "open":
        what = "a pull request" if issue.pull_request else "closed"
        raise Conflict(f"{repo}#{number} is {what}; a swarm needs an open issue.")
    return issue


async def _start(
    router: Router, swarm: Swarm, worktree: NewWorktree, members: Mapping[str, Role], issue: Issue | None
) -> None:
    starts = [
        StartAgent(name=name, **member.model_dump(include={"runtime", *ChangeOptions.model_fields}))
        for name, member in members.items()
    ]

    def enrol(tx: Transaction) -> list[str]:
        """In one step with the agents' records, so that none is ever taken for an owner."""
        ids = []
        for name, start in zip(members, starts, strict=True):
            project, role = Project(dir=swarm.dir, origin=None), members[name].role
            agent_id, _ = launches.find_or_record(router, tx, name, swarm.host_id, project, start)
            tx.insert(SwarmMember, agent_id=agent_id, swarm_id=swarm.id, role=role)
            tx.update(Agent, agent_id, repo=swarm.repo, tags=["swarm", f"swarm-{role}"])
            tx.put(Template, f"agent:{agent_id}", text=briefs.brief(swarm, members, name))
            brief_for(tx, tx.get(Agent, agent_id))  # Refused now if it is too long.
            ids.append(agent_id)
        return ids

    def set_going(tx: Transaction) -> None:
        if (now := tx.get(Swarm, swarm.id)).state != "starting":
            raise Conflict(str(now.why))
        tx.update(Swarm, swarm.id, state="running", ran=True)
        text = briefs.first_message(swarm, issue)
        first = MessageArrived(id=new_id(), agent_id=coordinator, sender=queue.HUB, key=swarm.id, via=None, text=text)
        arrivals.arrived(router, tx, first)

    await router.bus.call(contract.ADD_WORKTREE, worktree, swarm.host_id)
    coordinator, *_ = await router.database.run(enrol)
    # Every start runs to its end, so that none is still going on while a failed one is undone.
    started = await asyncio.gather(
        *(launches.start_agent(router, each, Call()) for each in starts), return_exceptions=True
    )
    for result in started:
        if isinstance(result, BaseException):
            raise result
    await router.database.run(set_going)
