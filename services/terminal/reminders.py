"""After a compaction or a resume, the hook's answer says what the agent holds in the ledger. That starts no turn."""

from typing import TYPE_CHECKING

from services.terminal.runtimes.base import Payload
from services.terminal.runtimes.common import added_context
from shared.contracts.presence import FETCH_REMINDER, Forgot, ReminderMissed
from shared.errors import Problem

if TYPE_CHECKING:
    from services.terminal.hearing import Printer
    from services.terminal.watcher import Watcher

RUNTIMES_WITH_THE_HOOK = ("claude", "codex", "gemini")


def is_due(payload: Payload) -> bool:
    return payload.get("hook_event_name") == "SessionStart" and payload.get("source") in ("compact", "resume")


async def hand_over(watcher: "Watcher", payload: Payload, brief: str, blocks: str, have_printed: "Printer") -> None:
    """With the rules and memory, and the brief where the runtime needs that again: a hook has one answer."""
    terminal, launch = watcher.terminal, watcher.launch
    forgot = Forgot(launch_id=launch.id, agent_id=launch.agent_id, resumed=payload["source"] == "resume")
    try:
        reminder = (await terminal.bus.call(FETCH_REMINDER, forgot)).text
    except Problem:
        reminder = None
    text = "\n\n".join(filter(None, [blocks, reminder]))
    answer = watcher.runtime.brief_again(payload, f"{text}\n\n{brief}" if text else brief)
    answer = answer or (text and added_context(payload, text))
    printed = answer and await have_printed(answer)
    if reminder is None or (reminder and not printed):
        await terminal.database.run(lambda tx: terminal.outbox.add(tx, ReminderMissed(**dict(forgot))))
