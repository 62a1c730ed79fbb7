"""What only time can tell of a launch: that its limit has reset, that it has stalled, or that it stays unknown."""

import json
import math
import re
import time
from collections import Counter
from dataclasses import astuple, dataclass, replace

from services.terminal.condition import Observation, last_error
from services.terminal.runtimes import limits
from services.terminal.runtimes.base import Runtime, Signal
from services.terminal.screen import Screen
from shared.contracts.agents import Status, Trouble
from shared.contracts.base import moment
from shared.contracts.settings import Settings

# A spinner and a tip change with no work being done.
RESTLESS_ROWS = 2
_NOT_LETTERS = re.compile(r"[\W\d_]+")


@dataclass(frozen=True)
class Limit:
    """Worked out once: read again later, `5 pm` or `in 10 minutes` would mean another time."""

    error: str
    resets_at: float | None


def has_moved_on(before: Screen, after: Screen) -> bool:
    old, new = (Counter(filter(None, (_NOT_LETTERS.sub("", row) for row in each.rows))) for each in (before, after))
    return (new - old).total() > RESTLESS_ROWS


class Troubles:
    def __init__(self, runtime: Runtime, stored: str | None) -> None:
        self.next_look: float | None = None
        self._runtime = runtime
        limit, state, trouble = json.loads(stored) if stored else (None, "", None)
        self._limit = Limit(*limit) if limit else None
        self._trouble: Trouble | None = trouble
        self._state: str = state if trouble else ""
        self._since = -math.inf
        """When the state began, or was last active."""
        self._screen: Screen | None = None

    @property
    def stored(self) -> str:
        return json.dumps([self._limit and astuple(self._limit), self._state, self._trouble])

    def note_hook(self, signal: Signal | None) -> None:
        if signal and signal.state == "busy" and not signal.only_in_turn:
            self._limit = None  # This turn may end with the same words, and mean a later time.
        if self._state == "busy":
            self._state = ""

    def with_reset(self, seen: Observation) -> Observation:
        _, error = last_error(seen)
        if seen.reading.kind == "busy":
            self._limit = None
        elif error and not (self._limit and self._limit.error.split() == error.split()):
            self._limit = Limit(error, limits.resets_at(error, time.time() - seen.quiet_for))
        if error and self._limit and self._limit.resets_at:
            return replace(seen, reset_age=time.time() - self._limit.resets_at)
        return seen

    def follow(self, status: Status, seen: Observation, screen: Screen, settings: Settings) -> Status:
        now = time.monotonic()
        if status.state != self._state:
            self._state, self._since, self._screen, self._trouble = status.state, now, screen, None
        wait = None
        if status.state == "busy" and self._runtime.pasted:  # A shell may well run one quiet command for days.
            self._screen = self._screen or screen
            if now - self._since > 0.5 and has_moved_on(self._screen, screen):
                self._since, self._screen = now, screen
            wait = self._since + settings.timing_stall_seconds - now
            self._trouble = "stalled" if wait <= 0 else None
        elif status.state == "unknown":
            wait = self._since + settings.timing_stale_threshold_seconds - now
            # Someone who is there may have opened an editor, and needs no telling.
            self._trouble = self._trouble or ("unrecognised" if wait <= 0 and not seen.viewed else None)
        elif seen.reset_age is not None and status.state in ("blocked", "idle") and self._limit:
            status.resets_at = moment(self._limit.resets_at or 0)
            wait = -seen.reset_age if status.state == "blocked" else None
        # Timers stand still while the machine sleeps, and settings change.
        sweep = settings.timing_monitor_interval_seconds
        self.next_look = None if wait is None else sweep if wait <= 0 else min(wait + 0.01, sweep)
        status.trouble = self._trouble
        return status
