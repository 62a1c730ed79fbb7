"""A call to Google, what it costs, and how it can fail. Importing this loads no library."""

import asyncio
import time
from collections import deque
from dataclasses import dataclass, field
from typing import Any

from shared.errors import Conflict

Json = dict[str, Any]

# Gmail's quota units. Where Google's tables differ, the higher figure.
UNITS = {
    "getProfile": 1,
    "messages.list": 5,
    "messages.get": 20,
    "messages.send": 100,
    "threads.get": 40,
    "drafts.get": 20,
    "drafts.create": 10,
    "drafts.update": 15,
    "drafts.send": 100,
}
POLLING_SHARE = 0.75  # The rest is kept for the tools, so that a backlog holds up no reply.
WINDOW_SECONDS = 62  # Google counts a request when it arrives, which is later than we do.


@dataclass
class Method:
    name: str
    """As in the discovery documents, without Gmail's `users.`: `messages.get`, `events.patch`."""
    arguments: Json = field(default_factory=dict)
    mail: bytes | None = None
    if_match: str | None = None


class Refused(Conflict):
    """Google answered no, so it did nothing."""

    def __init__(self, code: int, said: str) -> None:
        super().__init__(f"Google refused ({code}: {said}); check the request, or see `backline doctor`.")
        self.code = code


class NotSent(Conflict):
    """It never left, or Google asked for it later. Sending it again is safe."""

    def __init__(self, why: str, wait: float = 0) -> None:
        super().__init__(f"{why}; try again later.")
        self.wait = wait


class NoAnswer(Conflict):
    """Google may have done it."""


class Quota:
    def __init__(self) -> None:
        self._spent: deque[tuple[float, int]] = deque()
        self._total = 0
        self.not_before = 0.0

    def take(self, units: int, limit: float, now: float) -> float:
        """Spend them and give 0, or give the seconds to wait before asking again."""
        while self._spent and self._spent[0][0] <= now - WINDOW_SECONDS:
            self._total -= self._spent.popleft()[1]
        if now < self.not_before:
            return self.not_before - now
        if self._spent and self._total + units > limit:
            return self._spent[0][0] + WINDOW_SECONDS - now
        self._spent.append((now, units))
        self._total += units
        return 0

    async def spend(self, units: int, limit: float, patience: float) -> None:
        while wait := self.take(units, limit, time.monotonic()):
            if wait > patience:
                raise NotSent("Google's quota is spent for now", wait)
            await asyncio.sleep(wait)
