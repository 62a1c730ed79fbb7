"""Finding agents, and showing them."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence

from sqlalchemy import bindparam
from sqlmodel import select

from services.router.context import Router
from services.router.naming import name_key
from services.router.tables import Agent, Host
from shared.contracts.agents import EVERYONE, SELF, AgentView, Options, Status
from shared.contracts.base import Call
from shared.contracts.terminal import OBSERVE, Observe
from shared.database import Transaction
from shared.errors import Conflict, Invalid, NotAllowed, NotFound, Problem, SignInNeeded, nearest

AWAY = "Its host is away; this is the last known state."
_BY_NAME = select(Agent).where(Agent.name_key == bindparam("name_key"))


def find_agent(tx: Transaction, name: str) -> Agent | None:
    return tx.first(_BY_NAME, name_key=name_key(name))


def named_agent(tx: Transaction, name: str, call: Call) -> Agent:
    if name == SELF:
        return calling_agent(tx, call)
    if agent := find_agent(tx, name):
        return agent
    if name_key(name) == "owner":
        raise NotFound("The owner is a person, and has no queue; answer in your own reply, which they can read.")
    if name_key(name) == EVERYONE or name_key(name).startswith("tag:"):
        raise NotFound(f"{name!r} is not one agent. To write to several, use `backline tell`, or POST /api/broadcasts.")
    if names := nearest(name, tx.execute(select(Agent.name)).scalars()):
        raise NotFound(f"There is no agent named {name!r}. The nearest: {', '.join(names)}.")
    raise NotFound(f"There is no agent named {name!r}; run `backline agent start` in a project's folder.")


def calling_agent(tx: Transaction, call: Call) -> Agent:
    if not call.agent_id:
        raise Invalid("Name the agent: you are the owner here, not an agent.")
    if agent := tx.find(Agent, call.agent_id):
        return agent
    raise SignInNeeded("This token's agent has been forgotten; ask the owner for a new token.")


def own_agent(tx: Transaction, name: str, call: Call) -> Agent:
    """The named agent, for the owner or for that agent itself."""
    agent = named_agent(tx, name, call)
    if call.agent_id not in (None, agent.id):
        raise NotAllowed(f"Only {agent.name} and the owner may do this; leave the name out to mean yourself.")
    return agent


def launch_of(agent: Agent) -> str:
    if not agent.launch_id:
        raise Conflict(f"{agent.name} is not running; run `backline agent start {agent.name}`.")
    return agent.launch_id


def was_running(agent: Agent) -> bool:
    return agent.was_running and not agent.launch_id and not agent.inbox_only and agent.restart_after is None


def status_of(agent: Agent) -> Status:
    return Status.model_validate_json(agent.status)


def options_of(agent: Agent) -> Options:
    return Options.model_validate_json(agent.options)


def offline(evidence: str) -> Status:
    return Status(state="offline", condition="offline", evidence=[evidence])


async def live_statuses(router: Router, agents: Sequence[Agent]) -> dict[str, Status]:
    """By agent id, read from the panes now: a draft or an Esc raises no event."""
    statuses = {agent.id: status_of(agent) for agent in agents}
    running: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for agent in agents:
        if agent.launch_id:
            running[agent.host_id][agent.launch_id] = agent.id

    async def ask(host_id: str, agent_ids: dict[str, str]) -> None:
        try:
            seen = await router.bus.call(OBSERVE, Observe(launch_ids=list(agent_ids)), host_id)
        except Problem:
            for agent_id in agent_ids.values():
                statuses[agent_id].condition = "unknown"
                statuses[agent_id].evidence = [AWAY]
        else:
            statuses.update({agent_ids[launch_id]: status for launch_id, status in seen.by_launch.items()})

    await asyncio.gather(*(ask(*host) for host in running.items()))
    return statuses


async def views(router: Router, agents: Sequence[Agent]) -> list[AgentView]:
    hosts = await router.database.run(lambda tx: {host.id: host.name for host in tx.all(select(Host))})
    statuses = await live_statuses(router, agents)
    recorded = AgentView.model_fields.keys() & Agent.model_fields.keys() - {"condition", "repo", "was_running"}
    return [
        AgentView(
            **dict(statuses[agent.id]),
            **dict(options_of(agent)),
            **{field: getattr(agent, field) for field in recorded},
            host=hosts[agent.host_id],
            host_away=AWAY in statuses[agent.id].evidence,
            repo=agent.repo or None,
            was_running=was_running(agent),
            restarting=agent.restart_after is not None,
        )
        for agent in agents
    ]


async def view(router: Router, agent_id: str) -> AgentView:
    agent = await router.database.run(lambda tx: tx.get(Agent, agent_id))
    return (await views(router, [agent]))[0]
