"""Agents' records: list, inspect, change, watch and forget."""

from contextlib import suppress

from sqlmodel import col, select

from services.router import feed, options, queue, team
from services.router.context import Router
from services.router.directory import find_agent, named_agent, offline, own_agent, view, views
from services.router.hosts import check_runtime, choose_host, discover
from services.router.naming import checked_name, checked_repository, name_key, repository_from_origin
from services.router.skills import relink
from services.router.tables import Agent, Turn
from services.router.threads import following
from services.router.threads.tables import Sleeper
from shared.contracts import agents as contract
from shared.contracts import hub
from shared.contracts.agents import AgentView, OneAgent, Status
from shared.contracts.alerts import AlertsCleared
from shared.contracts.base import Call, Page, Paged
from shared.contracts.terminal import FORGET, RENAME, Forget, Rename
from shared.contracts.tokens import TokensRevoked
from shared.database import Transaction
from shared.errors import Conflict, Invalid, Problem
from shared.topic import Topic

topic = Topic[Router]()

MAX_WATCHES = 1000
INBOX_ONLY = "An inbox-only agent: it has no session, and reads its messages with `backline inbox`."


def set_status(router: Router, tx: Transaction, agent: Agent, status: Status, at: float | None = None) -> None:
    tx.update(Agent, agent.id, condition=status.condition, status=status.model_dump_json())
    state = ", ".join(filter(None, [status.state, status.reason]))
    detail = state if state == status.condition else f"{status.condition} ({state})"
    feed.record(router, tx, "agent.state", agent, detail, at=at)


@topic.handles(contract.LIST_AGENTS)
async def list_agents(router: Router, request: Paged, call: Call) -> Page[AgentView]:
    query = select(Agent).where(Agent.name_key > (request.after or "")).order_by(col(Agent.name_key))
    query = query.where(col(Agent.id).not_in(select(Sleeper.agent_id).where(Sleeper.archived)))
    rows = await router.database.run(lambda tx: tx.all(query.limit(request.limit + 1)))
    page = rows[: request.limit]
    return Page(items=await views(router, page), next=page[-1].name_key if len(rows) > len(page) else None)


@topic.handles(contract.INSPECT_AGENT)
async def inspect_agent(router: Router, request: OneAgent, call: Call) -> AgentView:
    agent = await router.database.run(lambda tx: named_agent(tx, request.name, call))
    return (await views(router, [agent]))[0]


@topic.handles(contract.SET_AGENT)
async def set_agent(router: Router, request: contract.SetAgent, call: Call) -> AgentView:
    known = await router.database.run(lambda tx: named_agent(tx, request.name, call))
    changes: dict[str, object] = {}
    if request.rename:
        changes |= {"name": checked_name(request.rename), "name_key": name_key(request.rename)}
    host_id = known.host_id
    if request.host is not None:
        changes["host_id"] = host_id = await choose_host(router, request.host)
    if request.runtime is not None:
        changes["runtime"] = await check_runtime(router, host_id, request.runtime)
    if request.dir:
        project = await discover(router, host_id, request.dir)
        changes |= {"dir": project.dir, "repo": repository_from_origin(project.origin)}
    if request.repo is not None:
        changes["repo"] = checked_repository(request.repo) if request.repo.strip() else ""
    if request.inbox_only is not None:
        changes["inbox_only"] = request.inbox_only
    if not changes and not options.given(request):
        raise Invalid("Nothing to change; `backline agent set --help` lists what can be.")

    def change(tx: Transaction) -> Agent:
        agent = named_agent(tx, request.name, call)
        changed = options.changed_fields(agent, changes)
        if agent.launch_id and changed & {*options.PLACE, "inbox_only"}:
            raise Conflict(f"{agent.name} is running; first run `backline agent stop {agent.name}`.")
        if request.rename and (other := find_agent(tx, request.rename)) and other.id != agent.id:
            raise Conflict(f"Another agent is named {other.name}; choose another name.")
        agent = options.update(tx, agent, changes)
        following.changed(tx, agent, changed)
        if "inbox_only" in changed:
            set_status(router, tx, agent, offline(INBOX_ONLY if agent.inbox_only else "Not started yet."))
        team.announce(router, tx, agent.id)
        feed.record(router, tx, "agent.changed", agent, ", ".join(sorted(changed - {"name_key"})))
        return agent

    async with router.lifecycle[known.id]:
        known = await router.database.run(lambda tx: named_agent(tx, request.name, call))
        changes["options"] = await options.checked(router, known, request, host_id, request.runtime)
        agent = await router.database.run(change)
    await relink(router, known)
    if request.rename and agent.launch_id:
        with suppress(Problem):  # The session's name is only a label: panes are reached by id.
            await router.bus.call(RENAME, Rename(launch_id=agent.launch_id, name=agent.name), agent.host_id)
    return await view(router, agent.id)


@topic.handles(contract.WATCH)
async def watch(router: Router, request: contract.Watch, call: Call) -> AgentView:
    named = {repo.lower(): repo for repo in map(checked_repository, request.repos)}

    def change(tx: Transaction) -> str:
        agent = own_agent(tx, request.name, call)
        kept = [repo for repo in agent.watches if repo.lower() not in named]
        watches = kept if request.remove else [*kept, *named.values()]
        if len(watches) > MAX_WATCHES:
            raise Invalid(f"An agent watches at most {MAX_WATCHES} repositories; remove some first.")
        tx.update(Agent, agent.id, watches=sorted(watches, key=str.lower))
        team.announce(router, tx, agent.id)
        return agent.id

    return await view(router, await router.database.run(change))


def forget(router: Router, tx: Transaction, agent: Agent) -> contract.Forgotten:
    if agent.launch_id:
        raise Conflict(f"{agent.name} is running; first run `backline agent stop {agent.name}`.")
    for message in tx.all(queue.IN_ORDER, agent_id=agent.id):
        queue.finish(router, tx, message, "cancelled", "Its recipient was forgotten.")
    feed.record(router, tx, "agent.forgotten", agent)
    following.forgotten(router, tx, agent.id)
    tx.delete(Agent, agent.id)
    tx.delete(Turn, agent.id)
    team.announce(router, tx, agent.id)
    router.outbox.add(tx, TokensRevoked(agent_id=agent.id, launch_id=None))
    router.outbox.add(tx, AlertsCleared(agent_id=agent.id, kinds=["dead_agent", "failed_delivery"]))
    return contract.Forgotten(name=agent.name, cancelled=agent.waiting)


async def tidy_after(router: Router, forgotten: Agent) -> None:
    with suppress(Problem):  # A host that is away keeps a folder that nothing will use.
        await router.bus.call(FORGET, Forget(agent_id=forgotten.id), forgotten.host_id)
        await relink(router, forgotten)
    await router.outbox.drained("gateway", "notify")


@topic.handles(contract.FORGET_AGENT)
async def forget_agent(router: Router, request: OneAgent, call: Call) -> contract.Forgotten:
    known = await router.database.run(lambda tx: named_agent(tx, request.name, call))
    async with router.lifecycle[known.id]:
        forgotten = await router.database.run(lambda tx: forget(router, tx, named_agent(tx, request.name, call)))
    await tidy_after(router, known)
    return forgotten


@topic.examines
async def checks(router: Router) -> list[hub.Check]:
    agents = await views(router, await router.database.run(lambda tx: tx.all(select(Agent))))
    found = []
    for agent in agents:
        attach = f"Run `backline agent attach {agent.name}`"
        faults = [
            (agent.held_by, f"its queue is held by {agent.held_by}", "`backline status` shows what to do."),
            (agent.condition == "unattended_copy_mode", "left in tmux copy mode", f"{attach} and press q."),
            (
                agent.condition == "unknown" and not agent.host_away,
                "its screen is not recognised",
                f"{attach} and look at it.",
            ),
        ]
        found += [
            hub.Check(name=f"agent {agent.name}", ok=False, detail=detail, fix=fix)
            for applies, detail, fix in faults
            if applies
        ]
    return found or [hub.Check(name="agents", ok=True, detail=f"{len(agents)} known")]
