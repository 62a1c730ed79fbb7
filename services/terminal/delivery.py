"""One attempt at one message: stage, paste, see it, press Enter, and wait for the runtime's word."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypeVar

from services.terminal import journal, showing, transcripts
from services.terminal.keys import ENTER_AGAIN_SECONDS, MIXED_SECONDS, Keys
from services.terminal.pasting import Pasted
from services.terminal.runtimes.base import Signal
from services.terminal.tables import Attempt
from services.terminal.tmux.pane import PaneGone, has_unread_input
from shared.contracts.terminal import Result
from shared.database import Transaction
from shared.waiting import wait_for

if TYPE_CHECKING:
    from services.terminal.watcher import Watcher

T = TypeVar("T")
Verdict = tuple[Result, str]

BY_HOOK = "The runtime's hook reported the prompt."
# A large paste takes the runtime longer to read, draw and submit.
CHARACTERS_A_SECOND = 20_000
KEYLESS_SECONDS = 10


class _AlreadyMade(Exception):
    """The router offered it again before it had heard the outcome."""


@dataclass
class Delivery:
    watcher: "Watcher"
    message_id: str
    number: int
    text: str
    staged_at: float | None = None
    """Set once the journal has the attempt."""
    keyless: bool = False
    """It goes by the runtime's own channel, and the input box is not touched."""
    guided: bool = False
    """Any rules and memory have been added to the text."""
    steps: list[tuple[str, float]] = field(default_factory=list)
    reported: asyncio.Event = field(default_factory=asyncio.Event)
    over: asyncio.Event = field(default_factory=asyncio.Event)

    @property
    def under_way(self) -> bool:
        """Past the last look at the pane, or found in the journal."""
        return bool(self.staged_at) and [step for step, _ in self.steps] != ["staged"]

    @property
    def _buffer(self) -> str:
        return f"backline-{self.message_id}-{self.number}"

    async def run(self) -> bool:
        """Return False if the message still waits. After TryLater, call it again to carry on."""
        limit = self.watcher.runtime.max_characters
        verdict: Verdict | None
        if not (self.staged_at or self.guided):
            self.text += await self.watcher.hearing.guide.after_a_paste(self.text)
            self.guided = True
        try:
            if self.staged_at:
                verdict = await self._resume()
            elif limit and len(self.text) > limit:
                await self._stage()
                verdict = ("failed", f"{self.watcher.runtime.name} takes at most {limit:,} characters in a prompt.")
            elif self.keyless:
                verdict = await self._push()
            elif self.watcher.runtime.pasted:
                verdict = await self._paste()
            else:
                verdict = await self._show()
        except _AlreadyMade:
            await self.watcher.pane.delete_buffer(self._buffer)
            return True
        except PaneGone:
            verdict = await self._after_death()
        if verdict:
            await self._record(lambda tx: self._settle(tx, verdict))
        return verdict is not None

    def _settle(self, tx: Transaction, verdict: Verdict) -> None:
        watcher = self.watcher
        journal.settle(watcher.terminal, tx, watcher.launch.agent_id, self.message_id, *verdict, self.steps)
        if verdict[0] == "shown":
            watcher.recorder.note(tx, "prompt", self.text, self.message_id)

    async def _paste(self) -> Verdict | None:
        watcher = self.watcher
        await watcher.load(self._buffer, self.text)
        await self._stage()
        snapshot, _ = await watcher.look()
        safe = watcher.is_ready() and not self.reported.is_set() and not has_unread_input(snapshot.tty)
        if not safe or not await watcher.pane.paste(self._buffer, snapshot.screen):
            return await self._withdraw()
        self._note("pasted")
        return await self._confirm()

    async def _push(self) -> Verdict | None:
        watcher = self.watcher
        signal, screen = watcher.senses.signal, watcher.senses.screen
        if screen and (
            send := await asyncio.to_thread(watcher.runtime.push, watcher.session, signal, self.text, screen)
        ):
            await self._stage("pushed")
            try:
                await asyncio.to_thread(send)
            except OSError:
                await self._withdraw()
            else:
                return await self._confirm_push()
        watcher.no_keyless_for = self.message_id
        return None

    async def _confirm_push(self) -> Verdict:
        """The runtime takes it when it is next idle, so only idle time counts."""
        left = KEYLESS_SECONDS + self.watcher.terminal.settings.timing_confirm_timeout_seconds
        while left > 0:
            await wait_for(self.reported, ENTER_AGAIN_SECONDS)
            if verdict := await self._evidence(read_transcript=True):
                return verdict
            _, seen = await self.watcher.look()
            left -= ENTER_AGAIN_SECONDS * (seen.reading.kind not in ("busy", "dialog"))
        return "uncertain", "It was handed to the runtime with no keys, but the prompt was never reported."

    async def _show(self) -> Verdict:
        await self._stage()
        snapshot, _ = await self.watcher.look()
        await asyncio.to_thread(showing.show, snapshot, self.text)
        return await self._see_shown()

    async def _resume(self) -> Verdict | None:
        """After a crash or a lost tmux client. A buffer that is still there was never pasted."""
        if self.reported.is_set():
            return "delivered", BY_HOOK
        await self.watcher.look()  # A new tmux server would have neither the pane nor the buffer.
        if not self.watcher.runtime.pasted:
            return await self._see_shown()
        if self.keyless:
            return await self._confirm_push()
        if await self.watcher.pane.has_buffer(self._buffer):
            return await self._withdraw()
        return await self._confirm(keyed=await self.watcher.pane.visited_since(self.staged_at or 0))

    async def _after_death(self) -> Verdict | None:
        if not self.staged_at:
            return None
        if verdict := await self._evidence(read_transcript=True):
            return verdict
        if await self.watcher.server_lives() and await self.watcher.pane.has_buffer(self._buffer):
            return await self._withdraw()
        return "uncertain", "The agent ended before it reported the prompt."

    async def _confirm(self, keyed: bool = False) -> Verdict:
        watcher = self.watcher
        keys = Keys(watcher.pane, watcher.pace, Pasted(self.text, watcher.runtime.is_placeholder), self._note, keyed)
        patience = watcher.terminal.settings.timing_confirm_timeout_seconds + len(self.text) / CHARACTERS_A_SECOND
        hooked = watcher.runtime.hooked
        began, pause, next_transcript = time.monotonic(), 0.001, ENTER_AGAIN_SECONDS
        while not await wait_for(self.reported, pause):
            waited = time.monotonic() - began
            giving_up = waited > patience or keys.mixed_for() > MIXED_SECONDS
            due = waited > next_transcript
            next_transcript += ENTER_AGAIN_SECONDS * due
            if verdict := await self._evidence(giving_up or due or bool(keys.entered_at and not hooked)):
                return verdict
            if giving_up:
                return "uncertain", keys.trouble
            snapshot, seen = await watcher.look()
            if not self.reported.is_set():
                await keys.step(snapshot, seen)
            # Looking often helps only until Enter has been pressed, and then slows the runtime. A hook ends this wait.
            pause = (0.1 if hooked else 0.03) if keys.entered_at else min(0.1, max(0.001, waited / 5))
        return "delivered", BY_HOOK

    async def _evidence(self, read_transcript: bool) -> Verdict | None:
        watcher = self.watcher
        await watcher.hearing.read_spool()
        if self.reported.is_set():
            return "delivered", BY_HOOK
        if read_transcript and await asyncio.to_thread(
            transcripts.records_prompt, watcher.runtime, watcher.session, self.message_id, self.staged_at or 0
        ):
            if watcher.runtime.hooked and not self.reported.is_set():
                await watcher.hearing.suppose(Signal("the transcript", "busy"))
            return "delivered", "The runtime's transcript has the prompt."
        return None

    async def _see_shown(self) -> Verdict:
        deadline = time.monotonic() + self.watcher.terminal.settings.timing_confirm_timeout_seconds
        while time.monotonic() < deadline:
            if showing.is_shown(await self.watcher.pane.recent_text(showing.rows_for(self.text)), self.text):
                return "shown", "It was printed in the shell's pane."
            await asyncio.sleep(0.02)
        return "uncertain", "It did not appear in the shell's pane."

    async def _stage(self, phase: journal.Phase = "staged") -> None:
        launch, now = self.watcher.launch, time.time()
        row = {"number": self.number, "agent_id": launch.agent_id, "launch_id": launch.id, "text": self.text}

        def stage(tx: Transaction) -> bool:
            if blocked := journal.blocks(tx, self.message_id, self.number):
                journal.repeat_outcome(self.watcher.terminal, tx, self.message_id, self.number)
            else:
                tx.put(Attempt, self.message_id, phase=phase, staged_at=now, **row)
            return blocked

        if await self._record(stage):
            raise _AlreadyMade
        self.staged_at = now
        self.steps.append((phase, now))

    async def _withdraw(self) -> Verdict | None:
        # In this order: with the buffer gone first, a crash would look like a paste.
        await self._record(lambda tx: journal.advance(tx, self.message_id, "withdrawn"))
        self.staged_at = None
        await self.watcher.pane.delete_buffer(self._buffer)
        return None

    def _note(self, phase: journal.Phase) -> None:
        """Not awaited: recovery goes by the buffer, the screen and the evidence, not by these phases."""
        self.steps.append((phase, time.time()))
        self._record(lambda tx: journal.advance(tx, self.message_id, phase)).cancel()

    def _record(self, work: Callable[[Transaction], T]) -> asyncio.Future[T]:
        return self.watcher.terminal.database.run(work)
