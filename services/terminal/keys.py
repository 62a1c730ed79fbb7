"""The only keys that Backline presses, and only while the input box holds our text and nothing else."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from services.terminal.condition import KEY_QUIET_SECONDS, Observation
from services.terminal.journal import Phase
from services.terminal.pasting import Pasted
from services.terminal.tmux.pane import Pane, Snapshot, has_unread_input

ENTER_AGAIN_SECONDS = 0.5
MIXED_SECONDS = 0.5
SLOW_ENTER_SECONDS = 0.25


@dataclass
class Pace:
    """How long a launch needs between other input and Enter. It is learnt, once."""

    before_enter: float = 0


class Keys:
    def __init__(self, pane: Pane, pace: Pace, pasted: Pasted, note: Callable[[Phase], None], keyed: bool) -> None:
        self.entered_at: float | None = None
        self.trouble = "It was pasted, but could not be seen in the input box."
        """Why the message is unconfirmed, if it stays so."""
        self._pane = pane
        self._pace = pace
        self._pasted = pasted
        self._note = note
        self._began = self._typed_at = time.monotonic()
        self._mixed_since: float | None = None
        self._may_erase = self._left_the_box = False
        self._wrapped_height: int | None = None
        """The box's height, if the paste's last space wrapped to a row of its own. That is no line break."""
        self._keyed = keyed
        """A person may have pressed a key since the paste."""

    def mixed_for(self) -> float:
        return 0 if self._mixed_since is None else time.monotonic() - self._mixed_since

    async def step(self, snapshot: Snapshot, seen: Observation) -> None:
        now, box = time.monotonic(), seen.reading.box
        held = self._pasted.in_box(box) if box else "part"
        # After an Enter, other text may be a new draft: the evidence is then still worth waiting for.
        self._mixed_since = (self._mixed_since or now) if held == "mixed" and not self.entered_at else None
        self._keyed |= seen.key_age is not None and seen.key_age < now - self._began
        self._left_the_box |= bool(self.entered_at and box and box.empty)
        if self._left_the_box:
            return
        # A placeholder, a scrolled box or a symbol that is not compared could hide what a person did.
        if held == "mixed" or (held in ("all", "end") and self._keyed):
            self.trouble = "Other text may be in the input box with it, so the box was left alone."
        elif seen.reading.kind == "dialog":
            self.trouble = "A dialog opened after the paste, and was left alone."
        elif box and held != "part" and seen.reading.kind == "prompt" and self._undisturbed(snapshot, seen):
            if box.on_new_line and not (self.entered_at or self._keyed):
                self._wrapped_height = box.height
            if not box.on_new_line or box.height == self._wrapped_height:
                await self._enter(snapshot, now)
            elif self._may_erase and not self._keyed and await self._pane.press("BSpace", snapshot.screen):
                # Our Enter came too soon after the text, and was taken as a line break.
                self._may_erase, self._typed_at, self._pace.before_enter = False, now, SLOW_ENTER_SECONDS

    def _undisturbed(self, snapshot: Snapshot, seen: Observation) -> bool:
        typing = seen.key_age is not None and seen.key_age < KEY_QUIET_SECONDS
        asking = seen.signal and seen.signal.state == "waiting_for_human" and seen.signal_age < 1
        return not (typing or asking or snapshot.copy_mode or has_unread_input(snapshot.tty))

    async def _enter(self, snapshot: Snapshot, now: float) -> None:
        if now - self._typed_at < self._pace.before_enter:
            return
        if self.entered_at and now - self.entered_at < ENTER_AGAIN_SECONDS:
            return
        if await self._pane.press("Enter", snapshot.screen):
            if not self.entered_at:
                self._note("submitted")
            self.entered_at, self._may_erase = now, True
            self.trouble = "Enter was pressed, but the runtime never reported the prompt."
