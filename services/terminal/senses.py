"""What is known of one launch: its last hook, and how its screen has changed."""

import math
import time

from services.terminal.condition import Observation
from services.terminal.runtimes.base import Reading, Runtime, Signal
from services.terminal.screen import Screen
from services.terminal.tmux.pane import Snapshot

RECENT_SECONDS = 2


class Senses:
    def __init__(self, runtime: Runtime, signal: Signal | None, was_ready: bool, had_turn: bool) -> None:
        self.signal = signal
        self.was_ready = was_ready
        self.had_turn = had_turn
        self.dialogs_heard = 0
        self._runtime = runtime
        self._started_at = self._signal_at = self._changed_at = self._seen_at = time.monotonic()
        self._seen_busy = False
        self._empty_since: float | None = None
        self.screen: Screen | None = None
        self._reading = Reading("starting")

    def hear(self, signal: Signal) -> None:
        if signal.only_in_turn and self.signal and self.signal.state in ("idle", "blocked"):
            return
        self.signal, self._signal_at = signal, time.monotonic()
        self._seen_busy, self._empty_since = False, None
        self.had_turn |= signal.state != "idle"
        self.dialogs_heard += signal.state == "waiting_for_human"

    def see(self, snapshot: Snapshot, priority: bool) -> Observation:
        now = time.monotonic()
        if snapshot.screen != self.screen:
            # After a gap, tmux knows better than we do when the screen last changed.
            watched = self.screen and now - self._seen_at < RECENT_SECONDS
            self._changed_at = now if watched else now - max(0, snapshot.output_age)
            self.screen, self._reading = snapshot.screen, self._runtime.read(snapshot.screen)
        self._seen_at, reading = now, self._reading
        self._seen_busy |= reading.kind == "busy"
        self.had_turn |= reading.kind == "busy" and self.was_ready
        if reading.kind != "prompt" or not reading.box or not reading.box.empty:
            self._empty_since = None
        elif self._empty_since is None:
            self._empty_since = now
        unheard = self._runtime.starts_at_hook and not self.signal
        return Observation(
            reading=reading,
            signal=self.signal,
            signal_age=now - self._signal_at,
            seen_busy=self._seen_busy,
            quiet_for=now - self._changed_at,
            empty_for=0 if self._empty_since is None else now - self._empty_since,
            launch_age=now - self._started_at,
            warm_up=None if self.was_ready else math.inf if unheard else self._runtime.warm_up,
            copy_mode=snapshot.copy_mode,
            viewed=snapshot.viewed,
            key_age=snapshot.key_age,
            priority=priority,
            replayed=not self.had_turn,
        )
