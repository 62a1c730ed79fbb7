"""A thread's git worktree, and the alert when its branch is merged."""

import time
from collections import defaultdict
from contextlib import suppress
from functools import partial
from pathlib import PurePosixPath

from sqlmodel import col

from services.router.context import Router
from services.router.rooms.directory import slug
from services.router.tables import Agent
from services.router.threads import finding, seams
from services.router.threads.tables import Sleeper, Thread
from shared.contracts import swarms
from shared.contracts.bots import FIND_MERGED, Branches
from shared.contracts.notify import BranchMerged
from shared.contracts.swarms import NewWorktree
from shared.database import Transaction
from shared.errors import Problem
from shared.topic import Topic
from shared.waiting import wait_for

topic = Topic[Router]()

_UNMERGED = finding.LIVE.add_columns(col(Agent.host_id)).where(
    col(Thread.branch).is_not(None), ~col(Thread.merged), col(Sleeper.ending).is_not(None)
)


async def plan(router: Router, host_id: str, checkout: str, title: str, agent_id: str, base: str) -> NewWorktree:
    """It makes nothing."""
    name = f"{slug(title)[:30].rstrip('-') or 'thread'}-{agent_id[:4]}"
    folder = f"{PurePosixPath(checkout).name[:40]}-{name}"
    request = swarms.PlanWorktree(checkout=checkout, folder=folder, branch=f"thread/{name}", base=base)
    return await router.bus.call(swarms.PLAN_WORKTREE, request, host_id)


def folder_in(worktree: NewWorktree, checkout: str) -> str:
    """A project may be one folder of its repository."""
    return str(worktree.dir / PurePosixPath(checkout).relative_to(worktree.checkout))


async def make(router: Router, agent: Agent, planned: str) -> None:
    await router.bus.call(swarms.ADD_WORKTREE, NewWorktree.model_validate_json(planned), agent.host_id)


async def remove(router: Router, agent: Agent, planned: str) -> str | None:
    """Returns why it is kept, if it is."""
    worktree = swarms.Worktree(**NewWorktree.model_validate_json(planned).model_dump(exclude={"commit"}))
    unsaved = (await router.bus.call(swarms.REMOVE_WORKTREE, worktree, agent.host_id)).items
    return f"Its worktree {worktree.dir} is kept: {'; '.join(unsaved)}" if unsaved else None


@topic.at_start
async def start(router: Router) -> None:
    router.spawn(_watch_branches(router))


async def _watch_branches(router: Router) -> None:
    """git tells nobody of a merge, so this looks, but only while there is a branch to look at."""
    while True:
        change, threads = seams.BRANCHINGS.next, None
        with suppress(Problem):
            threads = await router.database.run(lambda tx: tx.execute(_UNMERGED).all())
        by_checkout = defaultdict[tuple[str, str], dict[str, str]](dict)
        for thread in threads or ():
            by_checkout[thread.host_id, thread.checkout][thread.branch] = thread.agent_id
        for (host_id, checkout), branches in by_checkout.items():
            with suppress(Problem):
                found = await router.bus.call(FIND_MERGED, Branches(checkout=checkout, names=[*branches]), host_id)
                for name in branches.keys() & found.names:
                    await router.database.run(partial(_merged, router, branches[name]))
        await wait_for(change, None if threads == [] else router.settings.timing_monitor_interval_seconds)


def _merged(router: Router, agent_id: str, tx: Transaction) -> None:
    if (thread := tx.find(Thread, agent_id)) and not thread.merged:
        tx.update(Thread, agent_id, merged=True)
        text = f"{thread.branch} has been merged: {thread.title}"
        router.outbox.add(tx, BranchMerged(agent_id=agent_id, text=text, by_person=thread.for_person, at=time.time()))
