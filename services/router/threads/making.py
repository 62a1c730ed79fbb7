"""Recording a new bot or thread, with no wider permissions than the agent that makes it."""

import itertools
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from services.router import hops, launches, options, queue, team
from services.router.context import Router
from services.router.directory import find_agent, options_of
from services.router.hosts import check_runtime
from services.router.naming import RESERVED
from services.router.rooms.directory import slug
from services.router.sanitise import without_controls
from services.router.tables import Agent, Turn
from services.router.threads import finding, laws, reporting, worktrees
from services.router.threads.tables import Sleeper, Thread
from shared.contracts.agents import Options
from shared.contracts.bots import AgentMade
from shared.contracts.rules import ENFORCING_RUNTIMES, LIST_RULES, ListRules
from shared.contracts.swarms import NewWorktree
from shared.contracts.terminal import CHECK_OPTIONS, CheckOptions
from shared.contracts.threads import ThreadKind
from shared.database import Transaction
from shared.errors import Invalid, NotAllowed, QueueFull
from shared.ids import new_id

TITLE_CHARACTERS, SLUG_CHARACTERS = 60, 38


@dataclass(frozen=True)
class Making:
    host_id: str
    runtime: str
    options: Options
    maker: Agent | None = None
    id: str = field(default_factory=new_id)


async def like(
    router: Router,
    model_agent: Agent | None,
    host_id: str,
    *,
    bound: bool,
    itself: bool = False,
    folder: str = "/",
    runtime: str | None = None,
    model: str | None = None,
    mode: str | None = None,
) -> Making:
    """Start as `model_agent` does, but for what is given. When `bound`, that may not widen its permissions.

    With `itself`, it is `model_agent` that will start so, and not a new agent. `folder` is a new thread's project.
    """
    usual = model_agent.runtime if model_agent else router.settings.agents_default_runtime
    theirs, runtime = options_of(model_agent) if model_agent else Options(), runtime or usual
    await check_runtime(router, host_id, runtime)
    if bound and mode and laws.width(mode) > laws.width(theirs.permission_mode):
        raise NotAllowed(f"`{mode}` is wider than your own mode, `{theirs.permission_mode or 'ask'}`; leave it out.")
    if bound and runtime != usual and theirs.args:
        raise NotAllowed(f"The owner's arguments for {usual} may be limits, which {runtime} would lose; keep {usual}.")
    if bound and model_agent and runtime not in (usual, *ENFORCING_RUNTIMES):
        await _check_no_rule_is_lost(router, model_agent, runtime, itself, folder)
    kept = theirs if runtime == usual else Options(profile=theirs.profile)
    refusals = []
    for each in [mode] if mode else laws.modes_within(theirs.permission_mode):
        changes = {"permission_mode": None if each == "ask" else each, "model": kept.model if model is None else model}
        wanted = kept.model_copy(update={name: value or None for name, value in changes.items()})
        try:
            await router.bus.call(CHECK_OPTIONS, CheckOptions(runtime=runtime, options=wanted), host_id)
        except Invalid as refusal:
            refusals.append(refusal)
        else:
            return Making(host_id, runtime, wanted, model_agent if bound else None)
    raise refusals[-1]


async def _check_no_rule_is_lost(router: Router, agent: Agent, runtime: str, itself: bool, folder: str) -> None:
    await router.outbox.drained("bots")
    own = {rule.id for rule in (await router.bus.call(LIST_RULES, ListRules(agent=agent.name))).items}
    for rule in (await router.bus.call(LIST_RULES, ListRules())).items:
        inherited = rule.id in own and (rule.inherit or itself)
        local = not rule.agent and PurePosixPath(folder).is_relative_to(rule.project or "/")
        if rule.on and rule.enforce and (inherited or local):
            others = ", ".join(ENFORCING_RUNTIMES)
            raise NotAllowed(f"{runtime} cannot enforce the standing rule {rule.id}; choose one of {others}.")


def depth_below(tx: Transaction, maker: Agent | None, same_kind: Callable[[Transaction, str], bool]) -> int:
    if not maker:
        return 0
    return 1 + (tx.get(Sleeper, maker.id).depth if same_kind(tx, maker.id) else 0)


def record_sleeper(router: Router, tx: Transaction, making: Making, name: str, folder: str, depth: int) -> Agent:
    """It owns no repository, so no issue is routed to it by its folder."""
    agent = launches.record(router, tx, making.id, name, making.host_id, folder, making.runtime)
    options.update(tx, agent, {"repo": "", "options": making.options.model_dump_json()})
    flags = dict.fromkeys(("wanted", "crashed", "archived", "removing"), False)
    maker_id = making.maker.id if making.maker else None
    tx.insert(Sleeper, agent_id=agent.id, maker_id=maker_id, depth=depth, active_at=time.time(), **flags)
    return tx.get(Agent, agent.id)


def title_from(text: str) -> str:
    return laws.one_line(without_controls(text[:2000]).strip().partition("\n")[0], TITLE_CHARACTERS) or "Thread"


def numbered(stem: str, is_free: Callable[[str], bool]) -> str:
    return next(filter(is_free, itertools.chain([stem], (f"{stem}-{n}" for n in itertools.count(2)))))


def name_for(tx: Transaction, title: str, agent_id: str) -> str:
    def is_free(name: str) -> bool:
        return name not in RESERVED and (not (other := find_agent(tx, name)) or other.id == agent_id)

    return numbered(slug(title)[:SLUG_CHARACTERS].rstrip("-") or "thread", is_free)


@dataclass(frozen=True)
class NewThread:
    making: Making
    key: str
    title: str
    checkout: str
    kind: ThreadKind = "thread"
    opening: str = ""
    parent_id: str | None = None
    reports: bool = False
    worktree: NewWorktree | None = None
    copy_of: str | None = None
    """The agent that it is a fork of, or an aside to. That one's enforced rules bind it, as a launcher's do."""


def _cause(tx: Transaction, launcher: Agent | None) -> dict[str, object]:
    """Who is behind the turn that launches a thread."""
    turn = tx.find(Turn, launcher.id) if launcher else None
    message = tx.first(queue.BY_ID, id=turn.answering) if turn else None
    thread = tx.find(Thread, launcher.id) if launcher else None
    for_person = thread.for_person if thread else not message or message.sender == queue.OWNER
    return {"for_person": for_person, "routine": reporting.routine_behind(tx, message)}


def record_thread(router: Router, tx: Transaction, new: NewThread) -> Agent:
    making, now = new.making, time.time()
    depth = depth_below(tx, making.maker, lambda tx, agent_id: tx.find(Thread, agent_id) is not None)
    if depth > laws.MAX_THREAD_DEPTH:
        raise NotAllowed(f"Threads go at most {laws.MAX_THREAD_DEPTH} levels deep; do this work yourself.")
    # The person's launches wait for a place. An agent's are refused, or it could pile up work without end.
    if making.maker and len(finding.working_threads(tx)) >= (most := router.settings.threads_max_running):
        raise QueueFull(
            f"{most} threads are working, which is the limit (threads.max_running); launch this once one has finished."
        )
    folder = worktrees.folder_in(new.worktree, new.checkout) if new.worktree else new.checkout
    agent = record_sleeper(router, tx, making, name_for(tx, new.title, making.id), folder, depth)
    tx.insert(
        Thread,
        **{name: getattr(new, name) for name in ("key", "kind", "title", "checkout", "parent_id", "reports")},
        **dict.fromkeys(("merged", "pinned", "hushed"), False),
        agent_id=agent.id,
        opening=title_from(new.opening or new.title),
        branch=new.worktree and new.worktree.branch,
        worktree=new.worktree and new.worktree.model_dump_json(),
        **_cause(tx, making.maker),
        streak=0,
        turn_ended_at=now,
        created_at=now,
    )
    maker_id = making.maker.id if making.maker else new.copy_of
    router.outbox.add(tx, AgentMade(agent_id=agent.id, maker_id=maker_id, checkout=new.checkout))
    team.announce(router, tx, agent.id)
    return agent


def first_draft(tx: Transaction, sender: Agent | None, text: str) -> queue.Draft:
    message_id, hop = new_id(), hops.next_hop(tx, sender.id) if sender else 0
    draft = queue.Draft(message_id, sender.id if sender else queue.OWNER, message_id, text, hop=hop)
    if not draft.text:
        raise Invalid("The prompt is empty; give some text.")
    return draft
