"""A swarm's end. Its row says `ending` until every step is done, so a crash or a host's absence only delays it."""

import asyncio
import logging
import time
from contextlib import suppress

from sqlmodel import col, delete, select

from services.router import agents, feed, launches
from services.router.context import Router
from services.router.directory import status_of
from services.router.swarms import seams, status
from services.router.swarms.tables import Swarm, SwarmMember
from services.router.tables import Agent, Template
from shared.contracts import swarms as contract
from shared.contracts.agents import OneAgent
from shared.contracts.alerts import AlertRaised, AlertsCleared
from shared.contracts.base import Call
from shared.contracts.hub import Check
from shared.database import Transaction
from shared.errors import Problem, TryLater
from shared.topic import Topic

log = logging.getLogger(__name__)
topic = Topic[Router]()

DISBANDED = "It was disbanded."
LAST_TURN_SECONDS = 120
PATIENCE_SECONDS = 60
LONGEST_PAUSE_SECONDS = 30


@topic.handles(contract.DISBAND_SWARM)
async def disband(router: Router, request: contract.OneSwarm, call: Call) -> contract.SwarmView:
    swarm = await router.database.run(lambda tx: status.named_swarm(tx, request.name, call))
    after = await end(router, swarm.id, DISBANDED)
    gone = {"state": "ended", "members": [], "unsaved": []}
    return await status.view(router, after) if after else (await status.view(router, swarm)).model_copy(update=gone)


async def end(router: Router, swarm_id: str, why: str) -> Swarm | None:
    """Wait a while for the end, and return what is left: nothing, of one that never ran."""

    def begin(tx: Transaction) -> None:
        seams.begin_ending(tx, swarm_id, why)
        tx.after_commit(router.feed_changes.announce)  # Cuts short the wait for last turns.

    await router.database.run(begin)
    return await feed.until(
        router, lambda tx: tx.find(Swarm, swarm_id), lambda now: not now or now.state == "ended", PATIENCE_SECONDS
    )


@topic.at_start
async def start(router: Router) -> None:
    def give_up_starts(tx: Transaction) -> None:
        for swarm in tx.all(select(Swarm).where(Swarm.state == "starting")):
            seams.begin_ending(tx, swarm.id, "The hub stopped while it was starting.")

    await router.database.run(give_up_starts)
    router.spawn(_end_forever(router))


async def _end_forever(router: Router) -> None:
    """Each in a task of its own, so that a host that is away holds up no other."""
    tasks: dict[str, asyncio.Task[None]] = {}
    while True:
        change = seams.ENDINGS.next
        try:
            ending = await router.database.run(lambda tx: tx.all(select(Swarm).where(Swarm.state == "ending")))
        except TryLater:
            await asyncio.sleep(1)
            continue
        tasks = {swarm_id: task for swarm_id, task in tasks.items() if not task.done()}
        tasks |= {each.id: router.spawn(_keep_trying(router, each.id)) for each in ending if each.id not in tasks}
        await change.wait()


async def _keep_trying(router: Router, swarm_id: str) -> None:
    pause = 0.25
    while True:
        with suppress(Problem):
            async with router.lifecycle[swarm_id]:  # Its start holds this.
                swarm = await router.database.run(lambda tx: tx.find(Swarm, swarm_id))
                if not swarm or swarm.state != "ending":
                    return
                await _take_down(router, swarm)
            continue
        await asyncio.sleep(pause := min(2 * pause, LONGEST_PAUSE_SECONDS))


async def _take_down(router: Router, swarm: Swarm) -> None:
    def is_at_work(tx: Transaction) -> bool:
        """It is often a member that closes the issue, in the middle of its turn."""
        busy = any(status_of(agent).state == "busy" for agent in status.members(tx, swarm.id))
        return busy and tx.get(Swarm, swarm.id).why == seams.CLOSED

    def finish(tx: Transaction) -> None:
        tx.execute(delete(Template).where(col(Template.key).in_([f"agent:{agent.id}" for agent in members])))
        tx.execute(delete(SwarmMember).where(col(SwarmMember.swarm_id) == swarm.id))
        if swarm.ran or kept:
            tx.update(Swarm, swarm.id, state="ended", kept=kept, ended_at=time.time())
        else:
            tx.delete(Swarm, swarm.id)
        _alert_if_unseen(router, tx, swarm, kept)
        tx.after_commit(router.feed_changes.announce)

    await feed.until(router, is_at_work, lambda working: not working, LAST_TURN_SECONDS)
    members = await router.database.run(lambda tx: status.members(tx, swarm.id))
    await router.bus.call(contract.END_LAUNCHES, contract.EndLaunches(agent_ids=[a.id for a in members]), swarm.host_id)
    for agent in members:
        await launches.stop_agent(router, OneAgent(name=agent.name), Call())
        await agents.forget_agent(router, OneAgent(name=agent.name), Call())
    kept = await _other_users(router, swarm)
    kept = kept or (await router.bus.call(contract.REMOVE_WORKTREE, status.worktree_of(swarm), swarm.host_id)).items
    await router.database.run(finish)
    log.info("The swarm %s has ended%s", swarm.name, f", and {swarm.dir} is kept" * bool(kept))


def _alert_if_unseen(router: Router, tx: Transaction, swarm: Swarm, kept: list[str]) -> None:
    """Whoever disbands a swarm reads what is kept. The alert is no member's, as they are forgotten."""
    if swarm.why == DISBANDED:
        dismiss_alert(router, tx, swarm)
    elif kept:
        text = (
            f"The swarm {swarm.name} has ended with work that is nowhere else, so {swarm.dir} is kept "
            f"({'; '.join(kept)}). `backline swarm disband {swarm.name}` dismisses this, and removes the folder if "
            "that work has been pushed or deleted."
        )
        alert = AlertRaised(
            key=f"kept_worktree:{swarm.id}", kind="kept_worktree", agent_id="", text=text, at=time.time()
        )
        router.outbox.add(tx, alert)


def dismiss_alert(router: Router, tx: Transaction, swarm: Swarm) -> None:
    router.outbox.add(tx, AlertsCleared(agent_id="", kinds=[], keys=[f"kept_worktree:{swarm.id}"]))


async def _other_users(router: Router, swarm: Swarm) -> list[str]:
    on_its_host = await router.database.run(lambda tx: tx.all(select(Agent).where(Agent.host_id == swarm.host_id)))
    return [f"the agent {each.name} works there" for each in on_its_host if f"{each.dir}/".startswith(f"{swarm.dir}/")]


@topic.examines
async def checks(router: Router) -> list[Check]:
    found = []
    for swarm in await router.database.run(lambda tx: tx.all(select(Swarm).order_by(Swarm.name))):
        if swarm.state == "ending" and swarm.why != seams.CLOSED:
            fix = "It ends once its host answers; see `backline host list`."
            found.append(Check(name=f"swarm {swarm.name}", ok=False, detail="it has not yet ended", fix=fix))
        elif swarm.state != "ended" or swarm.kept:
            detail = f"ended, with work kept in {swarm.dir}" if swarm.state == "ended" else swarm.state
            found.append(Check(name=f"swarm {swarm.name}", ok=True, detail=detail))
    return found


@topic.prunes
def prune(tx: Transaction, before: float) -> int:
    """One whose worktree was kept stays, as the only note of where that work is."""
    old = tx.all(select(Swarm).where(Swarm.state == "ended", col(Swarm.ended_at) < before))
    return tx.execute(delete(Swarm).where(col(Swarm.id).in_([each.id for each in old if not each.kept]))).rowcount
