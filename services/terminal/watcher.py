"""One running launch: it looks at the pane when there is a reason to, and delivers when it is safe."""

import asyncio
import json
import logging
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from services.terminal import processes
from services.terminal.asks import Asks
from services.terminal.condition import STEADY_SECONDS, Assessment, Observation, assess
from services.terminal.context import Terminal
from services.terminal.delivery import Delivery
from services.terminal.hearing import Hearing
from services.terminal.keys import Pace
from services.terminal.pasting import compose
from services.terminal.recording import Recorder
from services.terminal.runtimes import runtimes
from services.terminal.runtimes.base import Reading, Session, Signal
from services.terminal.senses import Senses
from services.terminal.steers import Steers
from services.terminal.tables import Launch
from services.terminal.tmux.pane import Pane, PaneGone, Snapshot
from services.terminal.troubles import Troubles
from shared.contracts.agents import Status
from shared.contracts.terminal import Observed, Offer
from shared.database import Transaction
from shared.errors import Conflict, TryLater
from shared.waiting import Changes, wait_for

log = logging.getLogger(__name__)

# `settling` is reported only when it lasts: most of the time it is over in a few milliseconds.
BRIEF_SECONDS = 0.25
IN_A_TURN_SECONDS = 1


class Watcher:
    def __init__(self, terminal: Terminal, launch: Launch, pane: Pane) -> None:
        self.terminal = terminal
        self.launch = launch
        self.pane = pane
        self.runtime = runtimes()[launch.runtime]
        signal = Signal(**json.loads(launch.signal)) if launch.signal else None
        self.senses = Senses(self.runtime, signal, launch.was_ready, launch.had_turn)
        self.pace = Pace(self.runtime.before_enter)
        self.session = Session(
            dir=Path(launch.dir),
            keep=terminal.places.kept(launch.agent_id),
            socket=terminal.places.launch_socket(launch.id),
            config=Path(launch.config or Path.home() / self.runtime.default_config),
            conversation=launch.conversation,
            transcript=Path(launch.transcript) if launch.transcript else None,
        )
        self.hearing = Hearing(self)
        self.recorder = Recorder(self)
        self.steers = Steers(self)
        self.asks = Asks(self)
        self.troubles = Troubles(self.runtime, launch.troubles)
        self.offer: Offer | None = None
        self.fence = (0, 0)
        self.delivery: Delivery | None = None
        self.no_keyless_for: str | None = None
        self.turn = 0
        """Changes whenever it is known that no earlier turn still runs."""
        self.asked_to_end = False
        self.interrupting = asyncio.Lock()
        self.interrupted_at = -math.inf
        self.ended = asyncio.Event()
        self.looked_at = 0.0
        self._assessment = Assessment(Status(state="unknown", condition="unknown"), provisional=False)
        self._reported: Status | None = None
        self._settling_since: float | None = None
        self._exited = False
        self._woken = asyncio.Event()
        self._looks = Changes()

    def wake(self) -> None:
        self._woken.set()

    def end_turn(self) -> None:
        self.turn += 1
        self.steers.end_of_turn()

    @property
    def status(self) -> Status:
        """As of the last look."""
        return self._assessment.status

    def is_ready(self) -> bool:
        return self.status.condition == "ready" and not self.asked_to_end

    async def current_status(self) -> Status:
        """Looked at now. While our own text is in the box, that is not a person's draft."""
        if self.delivery and self.delivery.under_way:
            status = self.status
            ours = status.condition in ("human_typing", "settling")
            evidence = [f"Delivering {self.delivery.message_id}."]
            return status.model_copy(update={"condition": "ready", "evidence": evidence}) if ours else status
        look = self._looks.next
        self.wake()
        await wait_for(look, 1)
        return self.status

    async def watch(self) -> None:
        """Return when the pane has gone, with any attempt settled."""
        with processes.calling_at_exit(self.pane.pid, self._on_exit):
            await self._follow()

    def _on_exit(self) -> None:
        self._exited = True
        self.wake()

    async def _follow(self) -> None:
        while True:
            self._woken.clear()
            try:
                delay = await self._step()
            except PaneGone:
                return
            except TryLater as error:
                log.warning("%s", error, extra={"agent_id": self.launch.agent_id})
                delay = 0.25
            except Exception:
                log.exception("Reading a pane failed", extra={"agent_id": self.launch.agent_id})
                self.looked_at, delay = 0, None  # The next sweep tries again.
            await wait_for(self._woken, delay)

    async def _step(self) -> float | None:
        """Look, deliver if possible, and say how long to wait when nothing else happens."""
        await self.hearing.read_spool()
        # A paste begins with a look of its own, so an agent that was ready needs none here.
        pastes = self.runtime.pasted and not self.runtime.prefers_keyless
        self.delivery = self.delivery or (self._begin() if self.is_ready() and pastes else None)
        if not self.delivery:
            _, seen = await self.look()
            await self.recorder.follow(seen)
            self.delivery = self._begin()
            # Between queued turns it is as good as busy.
            if not (self.delivery and self._reported and self._reported.state == "busy"):
                self._report()
            if not self.delivery:
                waits = (self._next_look(seen), self.recorder.next_look(), self.asks.next_look, self.steers.next_look())
                return min((wait for wait in (*waits, self.troubles.next_look) if wait is not None), default=None)
        settled = await self.delivery.run()
        if settled and self.offer and self.offer.message_id == self.delivery.message_id:
            self.offer = self.offer if self.offer.attempt > self.delivery.number else None
        if settled:
            self.senses.had_turn = True
            self.recorder.expect_more()
        self.delivery.over.set()
        self.delivery = None
        return 0 if settled else 0.05

    def _begin(self) -> Delivery | None:
        offer, now = self.offer, time.time()
        # An expired offer is left for the router to take back.
        if not offer or (offer.expires_at or math.inf) <= now or not (self.is_ready() or self._may_push(offer)):
            return None
        if self.recorder.awaits_reply:
            return None
        text = compose(offer.envelope, self.runtime.escape(offer.text), now - offer.created_at)
        keyless = not self.is_ready() or (self.runtime.prefers_keyless and self.no_keyless_for != offer.message_id)
        return Delivery(self, offer.message_id, offer.attempt, text, keyless=keyless)

    def _may_push(self, offer: Offer) -> bool:
        typing = self.status.condition == "human_typing" and not self.asked_to_end
        return typing and offer.priority and self.no_keyless_for != offer.message_id

    async def look(self) -> tuple[Snapshot, Observation]:
        if self._exited or not await self.server_lives():
            raise PaneGone
        self.looked_at = time.time()
        snapshot = await self.pane.read()
        seen = self.senses.see(snapshot, priority=bool(self.offer and self.offer.priority))
        if not self.runtime.pasted and processes.runs_a_command(self.pane.pid):
            seen = replace(seen, reading=Reading("busy"))
        seen = self.troubles.with_reset(seen)
        assessment = assess(seen, self.terminal.settings)
        status = self.troubles.follow(assessment.status, seen, snapshot.screen, self.terminal.settings)
        self._assessment = Assessment(status, assessment.provisional)
        self.asks.follow(snapshot.screen, seen)
        if status.state in ("idle", "blocked"):
            self.end_turn()
        self.steers.follow()
        self.senses.was_ready |= self.status.state == "idle"
        self._looks.announce()
        return snapshot, seen

    async def load(self, buffer: str, text: str) -> None:
        """Into a tmux buffer, by way of a file."""
        file = self.terminal.places.launch(self.launch.id) / buffer
        try:
            file.write_text(text, encoding="utf-8")
            await self.pane.load(buffer, file)
        except OSError as error:
            raise TryLater(f"Nothing was pasted: {error.strerror}. Check the disk under {file.parent}.") from error
        finally:
            file.unlink(missing_ok=True)

    async def server_lives(self) -> bool:
        return await self.pane.control.server_lives()

    def _next_look(self, seen: Observation) -> float | None:
        condition = self.status.condition
        if condition == "settling":
            return STEADY_SECONDS + 0.001 if time.monotonic() - (self._settling_since or 0) < BRIEF_SECONDS else 0.05
        if self._assessment.provisional:
            return 0.05 if self.status.state == "starting" else 0.25
        if not self.runtime.hooked and self.runtime.pasted and self.status.state == "busy":
            return 0.25
        if not self.offer:
            return IN_A_TURN_SECONDS if self.runtime.fails_silently and self.status.state == "busy" else None
        # Hooks and tmux announce most of what ends a wait. A cleared draft and Esc must be seen.
        return 0.1 if condition == "human_typing" and seen.quiet_for < 60 else 0.5

    def _report(self) -> None:
        status, now = self.status, time.monotonic()
        self._settling_since = (self._settling_since or now) if status.condition == "settling" else None
        if self._settling_since and now - self._settling_since < BRIEF_SECONDS:
            return
        if self._reported and status.model_copy(update={"evidence": self._reported.evidence}) == self._reported:
            return
        self._reported = status
        event = Observed(launch_id=self.launch.id, agent_id=self.launch.agent_id, status=status, at=time.time())
        remembered = {
            "was_ready": self.senses.was_ready,
            "had_turn": self.senses.had_turn,
            "troubles": self.troubles.stored,
        }

        def report(tx: Transaction) -> None:
            tx.update(Launch, self.launch.id, **remembered)
            self.terminal.outbox.add(tx, event)

        self.terminal.database.run(report).add_done_callback(self._report_again_if_lost)

    def _report_again_if_lost(self, stored: asyncio.Future[None]) -> None:
        if stored.exception():
            self._reported, self.looked_at = None, 0


@contextmanager
def watching(terminal: Terminal, launch_id: str) -> Iterator[Watcher]:
    """For a request about a launch, which may end at any moment."""
    with suppress(PaneGone):
        if watcher := terminal.watchers.get(launch_id):
            yield watcher
            return
    raise Conflict("That agent has just ended; see `backline status`.")
