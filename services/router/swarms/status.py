"""Finding a swarm, showing it, and writing to it."""

import asyncio
from collections.abc import Sequence

from sqlmodel import col, select

from services.router import directory, send
from services.router.context import Router
from services.router.swarms.seams import COORDINATOR
from services.router.swarms.tables import Swarm, SwarmMember
from services.router.tables import Agent, Host
from shared.contracts import swarms as contract
from shared.contracts.agents import EVERYONE, SELF
from shared.contracts.base import Call, Page, Paged, moment
from shared.contracts.messages import Receipt, Send
from shared.contracts.swarms import MemberView, SwarmView, Worktree
from shared.database import Transaction
from shared.errors import Conflict, NotFound, Problem, nearest
from shared.ids import new_id
from shared.topic import Topic

topic = Topic[Router]()


def named_swarm(tx: Transaction, name: str, call: Call) -> Swarm:
    if name == SELF:
        if not (member := call.agent_id and tx.find(SwarmMember, call.agent_id)):
            raise NotFound("You are in no swarm; name one. `backline swarm list` shows them.")
        return tx.get(Swarm, member.swarm_id)
    swarms = tx.all(select(Swarm).order_by(Swarm.name))
    numbered = [each for each in swarms if str(each.number) == name.removeprefix("#")]
    found = [each for each in swarms if each.name == name.lower()]
    found = found or [each for each in numbered if each.state != "ended"] or numbered
    if len(found) > 1:
        raise Conflict(f"Several swarms have an issue {name}; name one of {', '.join(each.name for each in found)}.")
    if found:
        return found[0]
    names = ", ".join(nearest(name, [each.name for each in swarms]))
    raise NotFound(f"There is no swarm {name!r}" + (f". The nearest: {names}." if names else "; none has been made."))


def members(tx: Transaction, swarm_id: str) -> Sequence[Agent]:
    query = select(Agent).join(SwarmMember, col(SwarmMember.agent_id) == Agent.id)
    in_order = query.order_by(col(SwarmMember.role) != COORDINATOR, Agent.name_key)
    return tx.all(in_order.where(SwarmMember.swarm_id == swarm_id))


def _roles(tx: Transaction, swarm_id: str) -> list[tuple[str, Agent]]:
    return [(tx.get(SwarmMember, agent.id).role, agent) for agent in members(tx, swarm_id)]


def worktree_of(swarm: Swarm) -> Worktree:
    return Worktree(checkout=swarm.checkout, dir=swarm.dir, branch=swarm.branch)


async def _unsaved(router: Router, swarm: Swarm) -> list[str]:
    if swarm.state != "running":
        return swarm.kept
    try:
        return (await router.bus.call(contract.INSPECT_WORKTREE, worktree_of(swarm), swarm.host_id)).items
    except Problem as problem:
        return [f"unknown: {problem}"]


async def view(router: Router, swarm: Swarm) -> SwarmView:
    roles, host = await router.database.run(lambda tx: (_roles(tx, swarm.id), tx.get(Host, swarm.host_id)))
    agents, unsaved = await asyncio.gather(
        directory.views(router, [each for _, each in roles]), _unsaved(router, swarm)
    )
    return SwarmView(
        **{field: getattr(swarm, field) for field in ("id", "name", "title", "state", "why", "dir", "branch")},
        issue=f"{swarm.repo}#{swarm.number}",
        host=host.name,
        members=[
            MemberView.model_validate(dict(agent, role=role)) for (role, _), agent in zip(roles, agents, strict=True)
        ],
        unsaved=unsaved,
        created_at=moment(swarm.created_at),
        ended_at=moment(swarm.ended_at) if swarm.ended_at else None,
    )


@topic.handles(contract.INSPECT_SWARM)
async def inspect(router: Router, request: contract.OneSwarm, call: Call) -> SwarmView:
    return await view(router, await router.database.run(lambda tx: named_swarm(tx, request.name, call)))


@topic.handles(contract.LIST_SWARMS)
async def list_swarms(router: Router, request: Paged, call: Call) -> Page[SwarmView]:
    query = select(Swarm).where(Swarm.name > (request.after or "")).order_by(Swarm.name).limit(request.limit + 1)
    rows = await router.database.run(lambda tx: tx.all(query))
    page = rows[: request.limit]
    views = await asyncio.gather(*(view(router, swarm) for swarm in page))
    return Page(items=views, next=page[-1].name if len(rows) > len(page) else None)


@topic.handles(contract.TELL_SWARM)
async def tell(router: Router, request: contract.TellSwarm, call: Call) -> Page[Receipt]:
    def recipients(tx: Transaction) -> list[Agent]:
        swarm = named_swarm(tx, request.name, call)
        if swarm.state != "running":
            raise Conflict(f"The swarm {swarm.name} is not running; see `backline swarm status {swarm.name}`.")
        others = [(role, agent) for role, agent in _roles(tx, swarm.id) if agent.id != call.agent_id]
        if found := [agent for role, agent in others if request.to.lower() in (EVERYONE, role, agent.name_key)]:
            return found
        roles = ", ".join(dict.fromkeys([*(role for role, _ in others), EVERYONE]))
        raise NotFound(f"No other member of {swarm.name} has the role {request.to!r}; use one of {roles}.")

    async def copy_for(agent: Agent) -> Receipt:
        key = f"{request.key or call.id} {agent.id}"
        message = Send(to=agent.name, text=request.text, priority=request.priority, key=key)
        return await send.send(router, message, Call(new_id(), call.agent_id))

    return Page(items=await asyncio.gather(*map(copy_for, await router.database.run(recipients))))
