"""The steers that wait for one launch's next hook."""

import asyncio
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from services.terminal import recording
from services.terminal.context import Terminal
from services.terminal.runtimes.base import Payload
from services.terminal.tables import Steer
from shared.contracts.messages import MAX_STEER_CHARACTERS
from shared.contracts.terminal import Steered, SteerSettled
from shared.database import Transaction
from shared.errors import TryLater

if TYPE_CHECKING:
    from services.terminal.hearing import Printer
    from services.terminal.watcher import Watcher

OFFER_SECONDS = 300
TURN_ENDED = Steered(outcome="not_taken", detail="The turn ended before its next tool call.")
TOO_LATE = Steered(outcome="not_taken", detail=f"No tool call ended within {OFFER_SECONDS // 60} minutes.")
HANDED_OFF = Steered(outcome="handed_off", detail="The runtime's hook put it into the running turn.")


class Steers:
    def __init__(self, watcher: "Watcher") -> None:
        self.offered: list[Steer] = []
        self._watcher = watcher

    def follow(self) -> None:
        """After a look."""
        while self.offered and time.time() - self.offered[0].offered_at > OFFER_SECONDS:
            self.settle([self.offered.pop(0)], TOO_LATE)

    def next_look(self) -> float | None:
        return 0.5 if self.offered else None

    def end_of_turn(self) -> None:
        over, self.offered = self.offered, []
        self.settle(over, TURN_ENDED)

    async def hand_to(self, payload: Payload, have_printed: "Printer") -> None:
        count = 0
        while count < len(self.offered) and (
            not count or len(_joined(self.offered[: count + 1])) < MAX_STEER_CHARACTERS
        ):
            count += 1
        steers, turn = self.offered[:count], self._watcher.turn
        if not steers or not (output := self._watcher.runtime.steer(payload, _joined(steers))):
            return
        del self.offered[:count]
        printed = False
        try:
            # On disk first, so that after a crash it is not handed over again.
            await self._watcher.terminal.database.run(
                lambda tx: [tx.update(Steer, steer.message_id, outcome="printing") for steer in steers]
            )
            await self._watcher.hearing.guide.hear(steers[-1].text or "")
            printed = await have_printed(output)
        finally:
            if printed or turn != self._watcher.turn:
                self.settle(steers, HANDED_OFF if printed else TURN_ENDED)
            else:
                self.offered[:0] = steers

    def settle(self, steers: Sequence[Steer], result: Steered) -> None:
        watcher = self._watcher

        def store(tx: Transaction) -> None:
            for steer in steers:
                if result.outcome == "handed_off":
                    watcher.recorder.note(tx, "steer", steer.text or "", steer.message_id)
                record(watcher.terminal, tx, watcher.launch.agent_id, steer.message_id, result)

        async def again() -> None:
            await asyncio.sleep(1)
            self.settle(steers, result)

        def check(stored: asyncio.Future[None]) -> None:
            if isinstance(stored.exception(), TryLater):
                watcher.terminal.spawn(again())

        if steers:
            watcher.terminal.database.run(store).add_done_callback(check)


def _joined(steers: Sequence[Steer]) -> str:
    return "\n\n".join(steer.text or "" for steer in steers)


def record(terminal: Terminal, tx: Transaction, agent_id: str, message_id: str, result: Steered) -> None:
    tx.update(Steer, message_id, text=None, **dict(result))
    recording.send(terminal, tx)
    terminal.outbox.add(tx, SteerSettled(agent_id=agent_id, message_id=message_id, at=time.time(), **dict(result)))
