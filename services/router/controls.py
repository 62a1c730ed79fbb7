"""The owner's hand on a running agent: pause its queue, end its turn, see its screen."""

from services.router import feed, queue
from services.router.context import Router
from services.router.directory import launch_of, named_agent, own_agent, view
from services.router.tables import Agent
from shared.contracts.agents import INTERRUPT_AGENT, PAUSE_AGENT, UNPAUSE_AGENT, AgentView, Interrupted, OneAgent
from shared.contracts.base import Call
from shared.contracts.terminal import INTERRUPT, READ_SCREEN, OneLaunch
from shared.contracts.timeline import PEEK, Peek
from shared.database import Transaction
from shared.errors import TryLater
from shared.topic import Topic

topic = Topic[Router]()


def _set_paused(router: Router, tx: Transaction, agent: Agent, paused: bool) -> Agent:
    if agent.paused != paused:
        tx.update(Agent, agent.id, paused=paused)
        feed.record(router, tx, "agent.paused" if paused else "agent.unpaused", agent)
        queue.advance(router, tx, agent.id)
    return agent


@topic.handles(PAUSE_AGENT)
async def pause_agent(router: Router, request: OneAgent, call: Call) -> AgentView:
    agent = await router.database.run(lambda tx: _set_paused(router, tx, named_agent(tx, request.name, call), True))
    try:
        await queue.take_offer_back(router, agent)
    except TryLater:
        raise TryLater(
            f"{agent.name} is paused, but its host is away and may still deliver {agent.offered_id}; "
            "see `backline host list`."
        ) from None
    return await view(router, agent.id)


@topic.handles(UNPAUSE_AGENT)
async def unpause_agent(router: Router, request: OneAgent, call: Call) -> AgentView:
    agent = await router.database.run(lambda tx: _set_paused(router, tx, named_agent(tx, request.name, call), False))
    return await view(router, agent.id)


@topic.handles(INTERRUPT_AGENT)
async def interrupt_agent(router: Router, request: OneAgent, call: Call) -> Interrupted:
    agent = await router.database.run(lambda tx: named_agent(tx, request.name, call))
    done = await router.bus.call(INTERRUPT, OneLaunch(launch_id=launch_of(agent)), agent.host_id)
    return Interrupted(name=agent.name, interrupted=done.pressed)


@topic.handles(PEEK)
async def peek(router: Router, request: OneAgent, call: Call) -> Peek:
    agent = await router.database.run(lambda tx: own_agent(tx, request.name, call))
    return await router.bus.call(READ_SCREEN, OneLaunch(launch_id=launch_of(agent)), agent.host_id)
