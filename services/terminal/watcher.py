"""One running launch: it looks at the pane when there is a reason to, and delivers when it is safe."""

import asyncio
import json
import logging
import math
import time
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path

from services.terminal import journal, processes
from services.terminal.condition import STEADY_SECONDS, Assessment, Observation, assess
from services.terminal.context import Terminal
from services.terminal.delivery import BY_HOOK, Delivery
from services.terminal.keys import Pace
from services.terminal.pasting import compose, opening_id
from services.terminal.runtimes import runtimes
from services.terminal.runtimes.base import Reading, Signal
from services.terminal.senses import Senses
from services.terminal.tables import Launch
from services.terminal.tmux.pane import Pane, PaneGone, Snapshot
from shared.contracts.agents import Status
from shared.contracts.terminal import Observed, Offer
from shared.database import Transaction
from shared.errors import TryLater
from shared.waiting import Changes, wait_for

log = logging.getLogger(__name__)

# `settling` is reported only when it lasts: most of the time it is over in a few milliseconds.
BRIEF_SECONDS = 0.25


class Watcher:
    def __init__(self, terminal: Terminal, launch: Launch, pane: Pane) -> None:
        self.terminal = terminal
        self.launch = launch
        self.pane = pane
        self.runtime = runtimes()[launch.runtime]
        signal = Signal(**json.loads(launch.signal)) if launch.signal else None
        self.senses = Senses(self.runtime, signal, launch.was_ready)
        self.pace = Pace()
        self.transcript = launch.transcript
        self.offer: Offer | None = None
        self.fence = (0, 0)
        self.delivery: Delivery | None = None
        self.no_keyless_for: str | None = None
        self.asked_to_end = False
        self.ended = asyncio.Event()
        self.looked_at = 0.0
        self._assessment = Assessment(Status(state="unknown", condition="unknown"), provisional=False)
        self._reported: Status | None = None
        self._settling_since: float | None = None
        self._exited = False
        self._woken = asyncio.Event()
        self._looks = Changes()
        self._reading_spool = asyncio.Lock()

    def wake(self) -> None:
        self._woken.set()

    def is_ready(self) -> bool:
        return self._assessment.status.condition == "ready" and not self.asked_to_end

    async def current_status(self) -> Status:
        """Looked at now. While our own text is in the box, that is not a person's draft."""
        if self.delivery and self.delivery.under_way:
            status = self._assessment.status
            ours = status.condition in ("human_typing", "settling")
            evidence = [f"Delivering {self.delivery.message_id}."]
            return status.model_copy(update={"condition": "ready", "evidence": evidence}) if ours else status
        look = self._looks.next
        self.wake()
        await wait_for(look, 1)
        return self._assessment.status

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
        await self.read_spool()
        # A paste begins with a look of its own, so an agent that was ready needs none here.
        self.delivery = self.delivery or (self._begin() if self.is_ready() and self.runtime.pasted else None)
        if not self.delivery:
            _, seen = await self.look()
            self.delivery = self._begin()
            # Between queued turns it is as good as busy.
            if not (self.delivery and self._reported and self._reported.state == "busy"):
                self._report()
            if not self.delivery:
                return self._next_look(seen)
        settled = await self.delivery.run()
        if settled and self.offer and self.offer.message_id == self.delivery.message_id:
            self.offer = self.offer if self.offer.attempt > self.delivery.number else None
        self.delivery.over.set()
        self.delivery = None
        return 0 if settled else 0.05

    def _begin(self) -> Delivery | None:
        offer, now = self.offer, time.time()
        # An expired offer is left for the router to take back.
        if not offer or (offer.expires_at or math.inf) <= now or not (self.is_ready() or self._may_push(offer)):
            return None
        text = compose(offer.envelope, offer.text, now - offer.created_at)
        return Delivery(self, offer.message_id, offer.attempt, text, keyless=not self.is_ready())

    def _may_push(self, offer: Offer) -> bool:
        typing = self._assessment.status.condition == "human_typing" and not self.asked_to_end
        return typing and offer.priority and bool(self.transcript) and self.no_keyless_for != offer.message_id

    async def look(self) -> tuple[Snapshot, Observation]:
        if self._exited or not await self.server_lives():
            raise PaneGone
        self.looked_at = time.time()
        snapshot = await self.pane.read()
        seen = self.senses.see(snapshot, priority=bool(self.offer and self.offer.priority))
        if not self.runtime.pasted and processes.runs_a_command(self.pane.pid):
            seen = replace(seen, reading=Reading("busy"))
        self._assessment = assess(seen, self.terminal.settings)
        self.senses.was_ready |= self._assessment.status.state == "idle"
        self._looks.announce()
        return snapshot, seen

    async def server_lives(self) -> bool:
        return await self.pane.control.server_lives()

    def _next_look(self, seen: Observation) -> float | None:
        condition = self._assessment.status.condition
        if condition == "settling":
            return STEADY_SECONDS + 0.001 if time.monotonic() - (self._settling_since or 0) < BRIEF_SECONDS else 0.05
        if self._assessment.provisional:
            return 0.05 if self._assessment.status.state == "starting" else 0.25
        if not self.offer:
            return None
        # Hooks and tmux announce most of what ends a wait. A cleared draft and Esc must be seen.
        return 0.1 if condition == "human_typing" and seen.quiet_for < 60 else 0.5

    def _report(self) -> None:
        status, now = self._assessment.status, time.monotonic()
        self._settling_since = (self._settling_since or now) if status.condition == "settling" else None
        if self._settling_since and now - self._settling_since < BRIEF_SECONDS:
            return
        if self._reported and status.model_copy(update={"evidence": self._reported.evidence}) == self._reported:
            return
        self._reported = status
        event = Observed(launch_id=self.launch.id, agent_id=self.launch.agent_id, status=status, at=time.time())
        remembered = {
            "signal": self.senses.signal and json.dumps(asdict(self.senses.signal)),
            "was_ready": self.senses.was_ready,
            "transcript": self.transcript,
        }

        def report(tx: Transaction) -> None:
            tx.update(Launch, self.launch.id, **remembered)
            self.terminal.outbox.add(tx, event)

        self.terminal.database.run(report).add_done_callback(self._report_again_if_lost)

    def _report_again_if_lost(self, stored: asyncio.Future[None]) -> None:
        if stored.exception():
            self._reported, self.looked_at = None, 0

    async def hear(self, raw: bytes) -> None:
        """Take in a hook. Once this returns, any evidence in it is on disk."""
        try:
            payload = dict(json.loads(raw))
        except (ValueError, TypeError):
            log.warning("A hook's payload is not a JSON object", extra={"agent_id": self.launch.agent_id})
            return
        if isinstance(path := payload.get("transcript_path"), str) and "agent_id" not in payload:
            self.transcript = path
        before = self.senses.signal
        if signal := self.runtime.signal(payload):
            self.senses.hear(signal)
            self.wake()
        # Started together, they share a commit.
        records = [self._remember(signal)] if signal and signal is self.senses.signal and signal != before else []
        if message_id := opening_id(self.runtime.prompt(payload) or ""):
            records.append(self._prompt_reported(message_id))
        await asyncio.gather(*records)

    async def _remember(self, signal: Signal) -> None:
        """Between queued turns nothing is reported, and a restart would wait for an end that has been heard."""
        stored = json.dumps(asdict(signal))
        await self.terminal.database.run(lambda tx: tx.update(Launch, self.launch.id, signal=stored))

    async def _prompt_reported(self, message_id: str) -> None:
        delivery = self.delivery if self.delivery and self.delivery.message_id == message_id else None
        steps, agent_id = list(delivery.steps) if delivery else [], self.launch.agent_id
        if delivery:
            delivery.reported.set()
        await self.terminal.database.run(
            lambda tx: journal.settle(self.terminal, tx, agent_id, message_id, "delivered", BY_HOOK, steps)
        )

    async def read_spool(self) -> None:
        """Hooks that found nobody listening, oldest first."""
        async with self._reading_spool:
            files: list[Path] = []
            with suppress(FileNotFoundError):
                files = [each for each in self.terminal.places.spool(self.launch.id).iterdir() if each.name[0] != "."]
            for file in sorted(files, key=lambda each: (each.stat().st_mtime_ns, each.name)):
                await self.hear(file.read_bytes())
                file.unlink()
