"""What the Telegram modules share while the service runs."""

import asyncio
import logging
import re
from collections.abc import Awaitable, Callable
from functools import cache
from typing import TYPE_CHECKING, TypeVar

from services.sources.context import Sources
from services.sources.telegram import rendering
from services.sources.telegram.pace import Pace
from services.sources.telegram.said import Throttled
from services.sources.telegram.tables import HUB, Link
from shared.database import Transaction
from shared.errors import TryLater
from shared.redaction import TOKENS
from shared.waiting import Changes

if TYPE_CHECKING:
    from services.sources.telegram.api import Api

log = logging.getLogger(__name__)
T = TypeVar("T")

FIRST_PAUSE, LONGEST_PAUSE = 0.25, 30

Step = Callable[["Telegram", str], Awaitable[bool]]
"""It does the next piece of one lane's stored work, and says whether there was any."""
STEPS: dict[str, Step] = {}
"""By job. `topics.py` fills it, so that the jobs can wake each other."""


class Telegram:
    def __init__(self, sources: Sources) -> None:
        self.sources = sources
        self.run, self.call = sources.database.run, sources.bus.call
        self.has_token = False
        self.secrets = re.compile(TOKENS)
        self.connected: Api | None = None
        self.changes = Changes()
        """Of the connection, or of who is paired."""
        self.troubles: dict[str, str] = {}
        """What is wrong now, by the job that found it."""
        self.forum = asyncio.Lock()
        self._paces: dict[tuple[int, bool], Pace] = {}
        self._woken: dict[tuple[str, str], bool] = {}

    def link(self, tx: Transaction) -> Link | None:
        """None unless there is a token and a person."""
        link = tx.find(Link, HUB) if self.has_token else None
        return link if link and link.user_id else None

    async def new_api(self, token: str) -> "Api":
        return await asyncio.to_thread(_load, token, self.sources.settings.telegram_api_url)

    async def api(self) -> "Api":
        while not self.connected:
            await self.changes.next.wait()
        return self.connected

    def pace(self, chat: int, reactions: bool = False) -> Pace:
        """Reactions are no messages, and must not use up their allowance."""
        return self._paces.setdefault((chat, reactions), Pace(chat))

    async def paced(self, chat: int, call: Callable[["Api"], Awaitable[T]], reactions: bool = False) -> T:
        pace = self.pace(chat, reactions)
        while True:
            await self.api()
            await pace.turn()
            try:
                return await call(await self.api())
            except Throttled as error:
                pace.hold(error.seconds)

    def wake(self, job: str, lane: str) -> None:
        """A lane's work is done in order, and waits for no other lane's. An idle one has no task."""
        if (job, lane) not in self._woken:
            self.sources.spawn(self._work(job, lane))
        self._woken[job, lane] = True

    async def _work(self, job: str, lane: str) -> None:
        pause = FIRST_PAUSE
        while self._woken[job, lane]:
            self._woken[job, lane] = False
            try:
                more, pause = await STEPS[job](self, lane), FIRST_PAUSE
            except Exception as error:
                if not isinstance(error, TryLater):
                    log.exception("A step of Telegram's %s failed", job)
                await asyncio.sleep(pause)
                more, pause = True, min(2 * pause, LONGEST_PAUSE)
            self._woken[job, lane] |= more
        del self._woken[job, lane]

    def note_trouble(self, job: str, text: str | None) -> None:
        if text is None:
            self.troubles.pop(job, None)
        elif self.troubles.get(job) != text:
            log.warning("Telegram: %s", text)
            self.troubles[job] = text


def _load(token: str, url: str) -> "Api":
    """The imports and the certificates take a third of a second."""
    from services.sources.telegram.api import Api

    rendering.parser()
    return Api(token, url)


@cache
def telegram_of(sources: Sources) -> Telegram:
    return Telegram(sources)
