"""What a bot's or a thread's launches, and changes to its record, mean for its sleep and its relatives."""

import time

import sqlalchemy as sa
from sqlmodel import col, delete, select

from services.router import queue
from services.router.context import Router
from services.router.directory import options_of, status_of
from services.router.tables import Agent
from services.router.threads import handovers, laws, reporting, seams
from services.router.threads.tables import Bot, Handover, ProjectLeave, ProjectRequest, Sleeper, Thread, Unsettled
from shared.contracts.agents import Status
from shared.contracts.terminal import Ended
from shared.database import Transaction

ASLEEP = "It is asleep, and its next message starts it."


def launched(tx: Transaction, agent: Agent) -> None:
    seams.stir(tx, agent.id, wanted=False, crashed=False, stopped_at=None, idle_since=None)


def observed(tx: Transaction, agent: Agent, status: Status) -> None:
    """`agent` is as it was before this status."""
    if (status.state == "idle") != (status_of(agent).state == "idle") and seams.sleeps(tx, agent):
        seams.stir(tx, agent.id, idle_since=time.time() if status.state == "idle" else None)


def stopped(router: Router, tx: Transaction, agent_id: str) -> None:
    seams.stir(tx, agent_id, wanted=False, crashed=False, stopped_at=time.time())
    reporting.settle_above(router, tx, agent_id)


def stopped_wanting(router: Router, tx: Transaction, agent_id: str) -> None:
    """What called for it has been cancelled or paused. Another message may have come since."""
    seams.stir(tx, agent_id, wanted=False)
    queue.advance(router, tx, agent_id)
    reporting.settle_above(router, tx, agent_id)


def ended(router: Router, tx: Transaction, agent: Agent, event: Ended) -> None:
    """`agent` is as it was before the end."""
    if not seams.sleeps(tx, agent) or agent.restart_after is not None:
        return
    if event.asked:
        seams.stir(tx, agent.id, idle_since=None)
        queue.advance(router, tx, agent.id)  # A message may have come as it fell asleep.
        reporting.settle_above(router, tx, agent.id)
    elif event.quit:
        stopped(router, tx, agent.id)
    else:
        crashed(router, tx, agent, event.detail)


def crashed(router: Router, tx: Transaction, agent: Agent, why: str) -> None:
    seams.stir(tx, agent.id, wanted=False, crashed=True)
    if agent.waiting:
        reporting.pass_on(router, tx, agent.id, "failed", f"It is not running, and waits for the owner. {why}")
    reporting.settle_above(router, tx, agent.id)


def changed(tx: Transaction, agent: Agent, fields: set[str]) -> None:
    if "runtime" in fields and tx.find(Sleeper, agent.id):
        handovers.hand_over(tx, agent, agent.id, f"runtime {agent.id}", again=True)
    if "inbox_only" in fields:
        seams.stir(tx, agent.id, wanted=False, crashed=False)
    if fields & {"permission_mode", "runtime"}:
        narrow_below(tx, agent.id, options_of(agent).permission_mode)


def narrow_below(tx: Transaction, maker_id: str, mode: str | None) -> None:
    """One that is idle is put to sleep, since a mode applies from the next start."""
    for sleeper in tx.all(select(Sleeper).where(Sleeper.maker_id == maker_id)):
        options = options_of(tx.get(Agent, sleeper.agent_id))
        if laws.width(options.permission_mode) > laws.width(mode):
            narrowed = options.model_copy(update={"permission_mode": mode})
            tx.update(Agent, sleeper.agent_id, options=narrowed.model_dump_json())
            sleep_soon(tx, sleeper.agent_id)
        narrow_below(tx, sleeper.agent_id, mode)


def sleep_soon(tx: Transaction, agent_id: str) -> None:
    if tx.get(Sleeper, agent_id).idle_since is not None:
        seams.stir(tx, agent_id, idle_since=0)


def forgotten(router: Router, tx: Transaction, agent_id: str) -> None:
    seams.stir(tx, agent_id, archived=True)
    reporting.settle_above(router, tx, agent_id)
    for table in (Sleeper, Bot, Thread, ProjectLeave, Unsettled):
        tx.delete(table, agent_id)
    tx.execute(delete(Handover).where(col(Handover.agent_id) == agent_id))
    tx.execute(delete(ProjectRequest).where(col(ProjectRequest.agent_id) == agent_id))
    tx.execute(sa.update(Thread).where(col(Thread.parent_id) == agent_id).values(parent_id=None))
