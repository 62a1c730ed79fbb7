"""Telegram's limits on sending. With two chats at most, its 30 a second overall follows from them."""

import asyncio
import time
from collections import deque
from collections.abc import Sequence

# A little longer than Telegram's second and minute, since it counts by when a call arrives.
GAP_SECONDS, MINUTE = 1.05, 61
GROUP_CALLS = 20


def delay(calls: Sequence[float], group: bool, now: float, spare: int = 0) -> float:
    """How long until the next call may be made, leaving `spare` of a group's calls this minute unused."""
    allowed = GROUP_CALLS - spare
    after_gap = calls[-1] + GAP_SECONDS if calls else now
    after_minute = calls[-allowed] + MINUTE if group and len(calls) >= allowed else now
    return max(after_gap, after_minute, now) - now


class Pace:
    """One chat's calls, in the order in which they were asked for. All of a forum's topics share it."""

    def __init__(self, chat: int) -> None:
        self._group = chat < 0
        self._calls: deque[float] = deque(maxlen=GROUP_CALLS)
        self._line = asyncio.Lock()
        self._not_before = 0.0

    def hold(self, seconds: float) -> None:
        self._not_before = time.monotonic() + seconds

    async def leave(self, spare: int) -> None:
        while True:
            now = time.monotonic()
            if (left := max(delay(self._calls, self._group, now, spare), self._not_before - now)) <= 0:
                return
            await asyncio.sleep(left)

    async def turn(self) -> None:
        async with self._line:
            await self.leave(0)
            self._calls.append(time.monotonic())
