import asyncio
from collections.abc import Collection
from contextlib import suppress
from typing import Any


async def wait_for(event: asyncio.Event, seconds: float | None) -> bool:
    """Wait until the event is set or the time is up, and say whether it is set."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    return event.is_set()


async def cancel(tasks: Collection[asyncio.Task[Any]]) -> None:
    """Again and again: nats-py uses `asyncio.wait_for`, which in Python 3.11 can swallow a cancellation."""
    while running := [task for task in tasks if task.cancel()]:
        await asyncio.wait(running, timeout=0.5)


class Changes:
    """Wakes everyone who waits for the next change. Take `next` before reading, and none is missed."""

    def __init__(self) -> None:
        self.next = asyncio.Event()

    def announce(self) -> None:
        self.next.set()
        self.next = asyncio.Event()
