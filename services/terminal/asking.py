"""Pressing the keys of an answer, and only into the dialog that it was given for."""

import asyncio
import time
from collections.abc import Callable

from services.terminal.condition import KEY_QUIET_SECONDS
from services.terminal.context import Terminal
from services.terminal.runtimes.dialogs import Step
from services.terminal.screen import Screen
from services.terminal.tmux.pane import Snapshot, has_unread_input
from services.terminal.watcher import Watcher, watching
from shared.contracts.asks import CLOSED_BY
from shared.contracts.base import Call, Nothing
from shared.contracts.terminal import PRESS_ANSWER, PressAnswer
from shared.errors import Conflict, Invalid
from shared.topic import Topic

topic = Topic[Terminal]()

STEP_SECONDS = 5
TRIES = 5
GONE = "That dialog has changed or gone, so nothing was pressed; see `backline asks`."


@topic.handles(PRESS_ANSWER)
async def press_answer(terminal: Terminal, request: PressAnswer, call: Call) -> Nothing:
    with watching(terminal, request.launch_id) as watcher:
        try:
            async with watcher.asks.answering:
                await _answer(watcher, request)
        finally:
            watcher.wake()
    return Nothing()


async def _answer(watcher: Watcher, request: PressAnswer) -> None:
    asks = watcher.asks
    await watcher.hearing.read_spool()
    snapshot, _ = await watcher.look()
    if not asks.open or asks.open.id != request.ask_id or not asks.is_shown(snapshot.screen):
        raise Conflict(GONE)
    if is_in_use(snapshot):
        raise Conflict("Someone is at that pane, or it is in copy mode, so nothing was pressed; try again, or attach.")
    # One line, and nothing that a terminal would act on.
    text = " ".join("".join(char if char.isprintable() else " " for char in request.text or "").split())
    if not (steps := watcher.runtime.keys(snapshot.screen, request.choice, text)):
        raise Invalid("This dialog takes no such answer, so nothing was pressed; give one of its options.")
    for step in steps:
        if not await _take(watcher, step, patience=STEP_SECONDS * (step is not steps[0])):
            changed = "The dialog changed while it was being answered; see `backline agent peek`."
            raise Conflict(GONE if step is steps[0] else changed)
    last = steps[-1].when
    if not await _until(watcher, lambda screen: not (last(screen) or asks.is_shown(screen)) or asks.is_superseded):
        raise Conflict("The keys were pressed, but the dialog is still there; see `backline agent peek`.")
    asks.close(CLOSED_BY[request.choice], text or None)


def is_in_use(snapshot: Snapshot) -> bool:
    typing = snapshot.key_age is not None and snapshot.key_age < KEY_QUIET_SECONDS
    return typing or snapshot.copy_mode or has_unread_input(snapshot.tty)


async def _until(watcher: Watcher, holds: Callable[[Screen], bool], seconds: float = STEP_SECONDS) -> Snapshot | None:
    deadline = time.monotonic() + seconds
    while True:
        snapshot, _ = await watcher.look()
        if holds(snapshot.screen) and not has_unread_input(snapshot.tty):
            return snapshot
        if time.monotonic() >= deadline:
            return None
        await asyncio.sleep(0.02)


async def _take(watcher: Watcher, step: Step, patience: float) -> bool:
    pane, buffer = watcher.pane, f"backline-answer-{watcher.launch.id}"
    if step.text:
        await watcher.load(buffer, step.text)
    try:
        for _ in range(TRIES):  # tmux refuses if the cursor has moved since the look, as it does in a redraw.
            snapshot = await _until(watcher, step.when, patience)
            if not snapshot or is_in_use(snapshot) or watcher.asks.is_superseded:
                return False
            if await (pane.press(step.key, snapshot.screen) if step.key else pane.paste(buffer, snapshot.screen)):
                await asyncio.sleep(watcher.pace.before_enter if step.text else 0)
                return True
        return False
    finally:
        if step.text:
            await pane.delete_buffer(buffer)
