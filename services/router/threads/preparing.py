"""What a bot or a thread needs before its CLI starts, and what it is told."""

from collections.abc import Sequence

from services.router.context import Router
from services.router.tables import Agent
from services.router.threads import seams, worktrees
from services.router.threads.tables import Sleeper, Thread
from shared.contracts.base import Nothing
from shared.contracts.bots import READ_PERSONAS, PersonaView, Whose
from shared.contracts.rules import RENEW_GUIDANCE
from shared.contracts.terminal import Launch
from shared.database import Transaction
from shared.errors import TryLater

BOT = """You are a bot: a lasting role that works for the owner across their projects. This folder is your own home, \
not a project. Do no project's work here, and start no subagents of your own: use `project_list`, then \
`thread_launch` or `delegate_task`, so that the owner can see the work. A thread's result comes to you as a message, \
so end your turn instead of waiting. You are stopped when idle and resumed in this conversation, so leave nothing \
running in the background.

Keep what you learn about the owner and their preferences with `memory_save`, under a key that you reuse to update \
it, and look with `memory_recall` before you ask. The <rules> and <memory> blocks of each turn come from Backline. \
Schedule your own work with `routine_set`, and use `remind_person` for a plain reminder, which starts no turn.

Your persona:
"""
THREAD = "You are a thread: one line of work in this project. Delegate with `thread_launch` or `delegate_task`."
LAUNCHED = (
    " {name} launched you, and is sent the start of each turn's last reply. So put the result first, and do not "
    "write to {name} as well."
)
BRANCH = " You work in a git worktree of your own, on the branch `{branch}`. Commit your work there."


async def personas(router: Router, agent_ids: Sequence[str]) -> dict[str, PersonaView]:
    if not agent_ids:
        return {}
    await router.outbox.drained("bots")
    return (await router.bus.call(READ_PERSONAS, Whose(agent_ids=list(agent_ids)))).by_agent


async def with_its_role(router: Router, agent: Agent, brief: str) -> str:
    """The brief, and after it what only a bot or a thread is told."""

    def read(tx: Transaction) -> tuple[bool, Thread | None, Agent | None]:
        thread = tx.find(Thread, agent.id)
        launcher = tx.find(Agent, tx.get(Sleeper, agent.id).maker_id) if thread and thread.reports else None
        return seams.is_bot(tx, agent.id), thread, launcher

    is_bot, thread, launcher = await router.database.run(read)
    if is_bot:
        if not (found := (await personas(router, [agent.id])).get(agent.id)):
            raise TryLater(f"The bots service has no persona for {agent.name} yet; try again.")
        return f"{brief}\n\n{BOT}{found.persona}"
    if not thread:
        return brief
    launched = LAUNCHED.format(name=launcher.name) if launcher else ""
    return f"{brief}\n\n{THREAD}{launched}" + (BRANCH.format(branch=thread.branch) if thread.worktree else "")


async def prepared(router: Router, agent: Agent, launch: Launch) -> Launch:
    # It does not start until its host has the rules that it inherits.
    if not await router.outbox.drained("bots"):
        raise TryLater(f"The bots service has yet to say which rules bind {agent.name}; try again.")
    await router.bus.call(RENEW_GUIDANCE, Nothing(), agent.host_id)
    is_bot, thread = await router.database.run(lambda tx: (seams.is_bot(tx, agent.id), tx.find(Thread, agent.id)))
    if thread and thread.worktree:
        await worktrees.make(router, agent, thread.worktree)
    brief = await with_its_role(router, agent, launch.brief)
    return launch.model_copy(update={"brief": brief, "subagents": not is_bot})
