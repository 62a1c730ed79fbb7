"""Reading a launch's screen, and ending its turn."""

import asyncio
import time

from services.terminal.asking import is_in_use
from services.terminal.context import Terminal
from services.terminal.pasting import Pasted
from services.terminal.watcher import Watcher, watching
from shared.contracts.base import Call
from shared.contracts.terminal import INTERRUPT, READ_SCREEN, OneLaunch, Pressed
from shared.contracts.timeline import Peek
from shared.errors import Conflict
from shared.topic import Topic

topic = Topic[Terminal]()

KEY_SECONDS = 0.15
PATIENCE_SECONDS = 12


@topic.handles(READ_SCREEN)
async def read_screen(terminal: Terminal, request: OneLaunch, call: Call) -> Peek:
    with watching(terminal, request.launch_id) as watcher:
        return Peek(rows=(await watcher.pane.read()).screen.rows)


@topic.handles(INTERRUPT)
async def interrupt(terminal: Terminal, request: OneLaunch, call: Call) -> Pressed:
    with watching(terminal, request.launch_id) as watcher:
        if not watcher.runtime.interrupt_keys:
            raise Conflict(f"Backline cannot interrupt the {watcher.runtime.name} runtime; attach to it.")
        # Pressed twice, these keys open a history view or end the program.
        async with watcher.interrupting:
            await asyncio.sleep(watcher.interrupted_at + watcher.runtime.between_interrupts - time.monotonic())
            try:
                return Pressed(pressed=await _interrupt(watcher))
            finally:
                watcher.interrupted_at = time.monotonic()
                watcher.wake()


async def _interrupt(watcher: Watcher) -> bool:
    keys, deadline = list(watcher.runtime.interrupt_keys), time.monotonic() + PATIENCE_SECONDS
    began, turn, prompt, had_draft = None, watcher.turn, watcher.recorder.open_prompt, True
    while time.monotonic() < deadline:
        snapshot, seen = await watcher.look()
        if not began and watcher.status.state == "waiting_for_human":
            raise Conflict("It is at a dialog, so nothing was pressed; see `backline asks`.")
        if watcher.status.state != "busy" or (began and watcher.turn != turn):  # The next may have begun already.
            if began and prompt and not had_draft:
                await _clear_restored(watcher, prompt, began)
            return began is not None
        if keys and seen.reading.kind == "busy" and (not began or watcher.runtime.wants_next_key(snapshot.screen)):
            if snapshot.copy_mode:
                raise Conflict("Its pane is in copy mode, so nothing was pressed; attach to it and press q.")
            turn = watcher.turn
            if await watcher.pane.press(keys[0], snapshot.screen):
                began, had_draft = began or time.time(), not (seen.reading.box and seen.reading.box.empty)
                del keys[0]
                await asyncio.sleep(KEY_SECONDS)
        await asyncio.sleep(0.02)
    raise Conflict("Its turn has not ended; see `backline agent peek`, or use `backline agent restart`.")


async def _clear_restored(watcher: Watcher, prompt: str, since: float) -> None:
    """Claude Code puts a prompt that had no answer yet back in the box, where it would hold the queue as a draft."""
    ours, deadline = Pasted(prompt, watcher.runtime.is_placeholder), time.monotonic() + 5
    while time.monotonic() < deadline:
        snapshot, seen = await watcher.look()
        box = seen.reading.box
        if seen.reading.kind != "prompt" or not box or box.empty or watcher.delivery or ours.in_box(box) == "mixed":
            return
        if await watcher.pane.visited_since(since):
            return
        if not is_in_use(snapshot):
            await watcher.pane.press("C-u", snapshot.screen)
        await asyncio.sleep(0.03)
