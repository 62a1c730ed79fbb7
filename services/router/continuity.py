"""Resuming and restarting. A restart is in the agent's row until it is done, so it outlives the router."""

import asyncio
import time
from contextlib import suppress
from functools import partial

from sqlmodel import col, select

from services.router import feed, queue, send
from services.router.context import Router
from services.router.directory import live_statuses, own_agent, view, was_running
from services.router.launches import end_launch, launch, report_dead, until_started
from services.router.tables import Agent
from shared.contracts.agents import AgentView
from shared.contracts.base import Call, Nothing, Page
from shared.contracts.continuity import RESTART_AGENT, RESUME_ALL, Restart, Resumed
from shared.contracts.terminal import CATCH_UP
from shared.database import Transaction
from shared.errors import Conflict, Problem, TryLater
from shared.topic import Topic
from shared.waiting import wait_for

topic = Topic[Router]()

# A cleared draft raises no event, and nor does a host that comes back.
LOOK_SECONDS = 2
_WERE_RUNNING = select(Agent).where(col(Agent.was_running)).order_by(col(Agent.name_key))
_RESTARTING = select(Agent).where(col(Agent.restart_after).is_not(None))


@topic.handles(RESUME_ALL)
async def resume_all(router: Router, request: Nothing, call: Call) -> Page[Resumed]:
    async def resume(agent: Agent) -> Resumed | None:
        try:
            await caught_up[agent.host_id]
            async with router.lifecycle[agent.id]:
                now = await router.database.run(lambda tx: tx.find(Agent, agent.id))
                if not now or not was_running(now):
                    return None
                await launch(router, agent.id, resume=True)
            return Resumed(name=agent.name, agent=await until_started(router, agent.id))
        except Problem as problem:
            return Resumed(name=agent.name, problem=str(problem))

    agents = await router.database.run(lambda tx: tx.all(_WERE_RUNNING))
    # Just after a reboot, the ends of the old launches are still on their way here.
    hosts = {agent.host_id for agent in agents}
    caught_up = {host: asyncio.ensure_future(router.bus.call(CATCH_UP, Nothing(), host)) for host in hosts}
    return Page(items=[result for result in await asyncio.gather(*map(resume, agents)) if result])


@topic.handles(RESTART_AGENT)
async def restart_agent(router: Router, request: Restart, call: Call) -> AgentView:
    def ask(tx: Transaction) -> Agent:
        agent = own_agent(tx, request.name, call)
        if agent.inbox_only:
            raise Conflict(f"{agent.name} is inbox-only, and has no session to restart.")
        if call.agent_id and not agent.launch_id:
            raise Conflict(f"{agent.name} is not running, and only the owner may start it.")
        due = None if agent.launch_id else time.time() + request.after
        tx.update(Agent, agent.id, restart_after=request.after, restart_at=due)
        feed.record(router, tx, "agent.restarting", agent)
        if request.message is not None:
            draft = queue.Draft(call.id, call.agent_id or queue.OWNER, call.id, request.message, priority=True)
            send.store(router, tx, tx.get(Agent, agent.id), draft, call)
        queue.advance(router, tx, agent.id)
        tx.after_commit(router.restart_changes.announce)
        return tx.get(Agent, agent.id)

    known = await router.database.run(lambda tx: own_agent(tx, request.name, call))
    async with router.lifecycle[known.id]:
        agent = await router.database.run(ask)
        await queue.take_offer_back(router, agent)
        if not call.agent_id:
            await end_launch(router, agent)
        if call.agent_id or request.after:
            return await view(router, agent.id)
        await _start_again(router, agent)
    return await until_started(router, agent.id)


async def _start_again(router: Router, agent: Agent) -> None:
    def give_up(problem: Problem, tx: Transaction) -> None:
        tx.update(Agent, agent.id, restart_after=None, restart_at=None)
        report_dead(router, tx, agent, f"could not be restarted. {problem}", time.time())

    try:
        await launch(router, agent.id, resume=True)
    except TryLater:
        raise
    except Problem as problem:
        await router.database.run(partial(give_up, problem))
        raise


@topic.at_start
async def start(router: Router) -> None:
    router.spawn(_restart_when_due(router))


async def _restart_when_due(router: Router) -> None:
    under_way: dict[str, asyncio.Task[None]] = {}
    while True:
        change, wait = router.restart_changes.next, None
        try:
            for agent in await router.database.run(lambda tx: tx.all(_RESTARTING)):
                if agent.id not in under_way or under_way[agent.id].done():
                    under_way[agent.id] = router.spawn(_carry_out(router, agent.id))
        except TryLater:
            wait = LOOK_SECONDS
        await wait_for(change, wait)


async def _carry_out(router: Router, agent_id: str) -> None:
    while True:
        change, wait = router.restart_changes.next, float(LOOK_SECONDS)
        with suppress(Problem):
            async with router.lifecycle[agent_id]:
                agent = await router.database.run(lambda tx: tx.find(Agent, agent_id))
                if not agent or agent.restart_after is None:
                    return
                if agent.launch_id:
                    status = (await live_statuses(router, [agent]))[agent_id]
                    # Not in the middle of its turn, and not under a person's hands.
                    if status.condition == "ready" or status.state == "blocked":
                        await end_launch(router, agent)
                elif (left := (agent.restart_at or 0) - time.time()) > 0:
                    # Timers stand still while the machine sleeps.
                    wait = min(left, router.settings.timing_monitor_interval_seconds)
                else:
                    await _start_again(router, agent)
        await wait_for(change, wait)
