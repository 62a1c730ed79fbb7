"""Carries each agent's one offer to its terminal, and takes it back."""

import asyncio
import itertools
import logging
from collections import defaultdict
from collections.abc import AsyncIterator, Container
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from shared.bus import Bus, Spawn
from shared.contracts.agents import Status
from shared.contracts.terminal import OFFER, RELEASE, Fenced, Offer
from shared.errors import Conflict, NotFound, Problem
from shared.waiting import wait_for

log = logging.getLogger(__name__)


@dataclass
class Out:
    host_id: str
    offer: Offer
    answered: asyncio.Event = field(default_factory=asyncio.Event)
    status: Status | None = None
    outranked: bool = False
    unanswered: bool = False


class Courier:
    """The database says which offers are out. This follows it, commit by commit."""

    def __init__(self, bus: Bus, spawn: Spawn) -> None:
        self.epoch = 0
        self._bus = bus
        self._spawn = spawn
        self._count = itertools.count(1)
        self._out: dict[str, Out] = {}
        self._locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    def offer(self, agent_id: str, host_id: str, offer: Offer) -> None:
        self._out[agent_id] = out = Out(host_id, offer)
        self._spawn(self._push(agent_id, out))

    def outrank(self, agent_id: str) -> None:
        """The offer that is out is about to be taken back, so it is not sent again meanwhile."""
        self._out[agent_id].outranked = True

    def drop(self, agent_id: str) -> None:
        self._out.pop(agent_id, None)

    def finds_away(self, agent_id: str) -> bool:
        return agent_id in self._out and self._out[agent_id].unanswered

    async def first_answer(self, agent_id: str, message_id: str) -> Status | None:
        """How the terminal found the agent when it took this offer, if it says so quickly."""
        out = self._out.get(agent_id)
        if out and out.offer.message_id == message_id and await wait_for(out.answered, 0.25):
            return out.status
        return None

    async def _push(self, agent_id: str, out: Out) -> None:
        while True:
            async with self._locks[agent_id]:
                if self._out.get(agent_id) is not out or out.outranked:
                    return
                out.offer.fence = (self.epoch, next(self._count))
                try:
                    out.status, out.unanswered = await self._bus.call(OFFER, out.offer, out.host_id), False
                    return
                except (NotFound, Conflict) as refusal:
                    log.info("Offer refused: %s", refusal, extra={"message_id": out.offer.message_id})
                    return
                except Problem:
                    out.unanswered = True
                finally:
                    out.answered.set()
            await asyncio.sleep(0.25)

    @asynccontextmanager
    async def withheld(self, agent_id: str, message_ids: Container[str]) -> AsyncIterator[None]:
        """Inside this block the terminal holds none of these messages, and is offered nothing new."""
        async with self._locks[agent_id]:
            out = self._out.get(agent_id)
            if not out or out.offer.message_id not in message_ids:
                yield
                return
            try:
                await self._release(out)
                yield
            finally:
                if self._out.get(agent_id) is out and not out.outranked:
                    self.offer(agent_id, out.host_id, out.offer)

    async def _release(self, out: Out) -> None:
        offer = out.offer
        request = Fenced(
            launch_id=offer.launch_id,
            message_id=offer.message_id,
            attempt=offer.attempt,
            fence=(self.epoch, next(self._count)),
        )
        if not (await self._bus.call(RELEASE, request, out.host_id)).released:
            out.outranked = False
            raise Conflict(f"{offer.message_id} is already being delivered; see `backline trace {offer.message_id}`.")
