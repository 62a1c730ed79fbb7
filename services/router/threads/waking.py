"""Starting a bot or a thread for a message, and stopping it when idle. What is due is in the tables."""

import asyncio
import time
from collections.abc import Callable
from functools import partial

from sqlmodel import col, select

from services.router import agents, launches
from services.router.context import Router
from services.router.directory import live_statuses
from services.router.tables import Agent
from services.router.threads import finding, following, laws, seams, worktrees
from services.router.threads.tables import Sleeper, Thread
from shared.contracts import hub
from shared.contracts.swarms import END_LAUNCHES, EndLaunches
from shared.contracts.threads import Removed
from shared.database import Transaction
from shared.errors import Conflict, Problem, TryLater
from shared.topic import Topic
from shared.waiting import wait_for

topic = Topic[Router]()

RETRY_SECONDS = 2
# After a crash, the host may still be starting it for the router before this one.
CONFLICT_TRIES = 5

_RUNNING = col(Agent.launch_id).is_not(None) | col(Agent.restart_after).is_not(None)
_STANDINGS = (
    select(Sleeper)
    .add_columns(_RUNNING.label("running"), col(Thread.agent_id).is_not(None).label("is_thread"))
    .join(Agent, col(Agent.id) == Sleeper.agent_id)
    .outerjoin(Thread, col(Thread.agent_id) == Sleeper.agent_id)
    .where(_RUNNING | col(Sleeper.wanted) | col(Sleeper.removing))
    .order_by(col(Sleeper.active_at))
)


@topic.at_start
async def start(router: Router) -> None:
    async def follow_settings() -> None:
        while await router.settings_changes.next.wait():
            seams.STIRRINGS.announce()
            seams.BRANCHINGS.announce()

    router.spawn(follow_settings())
    router.spawn(_keep(router))


async def _keep(router: Router) -> None:
    under_way: set[str] = set()

    async def take(step: laws.Step, agent_id: str) -> None:
        try:
            await _take(router, step, agent_id)
        except Exception as error:
            await asyncio.sleep(RETRY_SECONDS)
            if not isinstance(error, Problem):
                raise
        finally:
            under_way.discard(agent_id)
            seams.STIRRINGS.announce()

    while True:
        change, taken = seams.STIRRINGS.next, set(under_way)
        try:
            rows = await router.database.run(lambda tx: tx.execute(_STANDINGS).all())
        except TryLater:
            await asyncio.sleep(RETRY_SECONDS)
            continue
        everyone = [
            laws.Standing(
                *(row.agent_id, row.is_thread, row.running, row.wanted, row.idle_since, row.archived, row.removing),
                under_way=row.agent_id in taken,
            )
            for row in rows
        ]
        settings = router.settings
        steps, wait = laws.next_steps(everyone, time.time(), settings.bots_idle_seconds, settings.threads_max_running)
        for agent_id, step in steps.items():
            under_way.add(agent_id)
            router.spawn(take(step, agent_id))
        await wait_for(change, wait)


def _read(agent_id: str, tx: Transaction) -> tuple[Agent, Sleeper] | None:
    return (tx.get(Agent, agent_id), sleeper) if (sleeper := tx.find(Sleeper, agent_id)) else None


async def _take(router: Router, step: laws.Step, agent_id: str) -> None:
    async with router.lifecycle[agent_id]:
        if not (found := await router.database.run(partial(_read, agent_id))):
            return
        agent, sleeper = found
        if step == "remove":
            await _remove(router, agent)
        elif step == "stop" and sleeper.archived:
            await launches.stop(router, agent)
        elif step == "wake" and sleeper.wanted:
            await _wake(router, agent)
        elif step == "sleep" and sleeper.idle_since is not None and not await put_to_sleep(router, agent_id):
            await router.database.run(partial(_idle_anew, agent_id))


def _idle_anew(agent_id: str, tx: Transaction) -> None:
    if tx.get(Sleeper, agent_id).idle_since is not None:
        tx.update(Sleeper, agent_id, idle_since=time.time())


async def _wake(router: Router, agent: Agent) -> None:
    def give_up(problem: Problem, tx: Transaction) -> None:
        if not tx.get(Agent, agent.id).launch_id:
            following.crashed(router, tx, agent, str(problem))
            launches.report_dead(router, tx, agent, f"could not be started. {problem}", time.time())

    if not agent.waiting or agent.paused or agent.inbox_only:
        await router.database.run(lambda tx: following.stopped_wanting(router, tx, agent.id))
        return
    for tries_left in reversed(range(CONFLICT_TRIES)):
        try:
            await launches.launch(router, agent.id, resume=True)
            return
        except TryLater:
            raise
        except Problem as problem:
            if not (isinstance(problem, Conflict) and tries_left):
                await router.database.run(partial(give_up, problem))
                return
        await asyncio.sleep(RETRY_SECONDS)


async def put_to_sleep(router: Router, agent_id: str) -> bool:
    """Unless it has work, or a person's hands on it. The caller holds its lifecycle lock."""

    def read(tx: Transaction) -> tuple[Agent, bool]:
        agent = tx.get(Agent, agent_id)
        return agent, bool(agent.offered_id) or finding.in_a_turn(tx, agent)

    async with router.courier.withheld(agent_id, ()):  # No message starts a turn between the look and the end.
        agent, busy = await router.database.run(read)
        if not agent.launch_id:
            return True
        status = (await live_statuses(router, [agent]))[agent_id]
        if busy or not (status.condition == "ready" or status.state == "blocked"):
            return False
        await launches.end_launch(router, agent)
        return True


async def sleep_for_a_change(router: Router, agent: Agent) -> None:
    async with router.lifecycle[agent.id]:
        if not await put_to_sleep(router, agent.id):
            raise Conflict(f"{agent.name} is in a turn, or someone is at its terminal; try again when it is idle.")


async def remove(router: Router, find: Callable[[Transaction], Agent]) -> Removed:
    """Once it is marked, it is removed whatever happens to this call."""

    def mark(tx: Transaction) -> Agent:
        agent = find(tx)
        seams.stir(tx, agent.id, removing=True, archived=True, wanted=False)
        return agent

    async with router.lifecycle[(await router.database.run(find)).id]:
        agent = await router.database.run(mark)
        return Removed(name=agent.name, kept=await _remove(router, agent))


async def _remove(router: Router, agent: Agent) -> str | None:
    await router.bus.call(END_LAUNCHES, EndLaunches(agent_ids=[agent.id]), agent.host_id)
    await launches.end_launch(router, await router.database.run(lambda tx: tx.get(Agent, agent.id)))
    thread = await router.database.run(lambda tx: tx.find(Thread, agent.id))
    kept = await worktrees.remove(router, agent, thread.worktree) if thread and thread.worktree else None
    await router.database.run(lambda tx: agents.forget(router, tx, tx.get(Agent, agent.id)))
    await agents.tidy_after(router, agent)
    return kept


@topic.examines
async def checks(router: Router) -> list[hub.Check]:
    query = select(Sleeper).add_columns(col(Agent.name)).join(Agent, col(Agent.id) == Sleeper.agent_id)
    rows = await router.database.run(lambda tx: tx.execute(query.where(~col(Sleeper.archived))).all())
    found = [
        hub.Check(
            name=f"agent {row.name}",
            ok=False,
            detail="it crashed, so no message wakes it",
            fix=f"Run `backline agent start {row.name}`.",
        )
        for row in rows
        if row.crashed
    ]
    detail = f"{len(rows)} known; {sum(row.wanted for row in rows)} waiting to start"
    return found or [hub.Check(name="bots and threads", ok=True, detail=detail)] * bool(rows)
