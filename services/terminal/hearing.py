"""Taking in one launch's hooks, live or from its spool."""

import asyncio
import json
import logging
import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from services.terminal import journal, reminders
from services.terminal.delivery import BY_HOOK
from services.terminal.guidance import Guide
from services.terminal.launching import BRIEF_FILE
from services.terminal.pasting import opening_id
from services.terminal.runtimes.base import Payload, Signal
from services.terminal.tables import Launch
from shared.contracts.terminal import Conversing
from shared.database import Transaction

if TYPE_CHECKING:
    from services.terminal.watcher import Watcher

log = logging.getLogger(__name__)

REMEMBERED_HOOKS = 100
Printer = Callable[[str], Awaitable[bool]]
Facts = tuple[Signal | None, Path | None, str | None]
# It becomes an argument at the next resume.
_CONVERSATION = re.compile(r"\w[\w.:-]{0,199}", re.ASCII)


class Hearing:
    def __init__(self, watcher: "Watcher") -> None:
        self._watcher = watcher
        self.guide = Guide(watcher)
        self._stored: Facts | None = self._facts()
        self._reading_spool = asyncio.Lock()
        self._recent: dict[str, asyncio.Future[bool]] = {}

    async def hear_once(self, name: str, raw: bytes) -> Payload | None:
        """A hook that is answered too slowly also goes to the spool. None if it has been heard."""
        if name in self._recent and await asyncio.shield(self._recent[name]):
            return None
        heard = self._recent[name] = asyncio.get_running_loop().create_future()
        if len(self._recent) > REMEMBERED_HOOKS:
            del self._recent[next(iter(self._recent))]
        try:
            payload = await self.hear(raw)
        except BaseException:
            heard.set_result(False)
            raise
        heard.set_result(True)
        return payload

    async def hear(self, raw: bytes) -> Payload | None:
        """Once this returns, any evidence in the hook is on disk."""
        watcher, runtime = self._watcher, self._watcher.runtime
        try:
            payload = dict(json.loads(raw))
        except (ValueError, TypeError):
            log.warning("A hook's payload is not a JSON object", extra={"agent_id": watcher.launch.agent_id})
            return None
        if isinstance(path := payload.get("transcript_path"), str) and "agent_id" not in payload:
            watcher.session = replace(watcher.session, transcript=Path(path))
        if _CONVERSATION.fullmatch(conversation := runtime.conversation(payload) or ""):
            watcher.session = replace(watcher.session, conversation=conversation)
        if signal := runtime.signal(payload):
            watcher.senses.hear(signal)
            watcher.wake()
        watcher.troubles.note_hook(signal)
        prompt = runtime.prompt(payload)
        if prompt is not None or (signal and signal.state in ("idle", "blocked")):
            watcher.end_turn()
        # Started together, they share a commit.
        records = [self._remember(), watcher.recorder.add(payload)]
        if message_id := opening_id(prompt or ""):
            records.append(self._prompt_reported(message_id))
        await asyncio.gather(*filter(None, records))
        return payload

    async def suppose(self, signal: Signal) -> None:
        """What a hook would have said, had it run."""
        self._watcher.senses.hear(signal)
        if stored := self._remember():
            await stored

    async def answer(self, payload: Payload, have_printed: Printer) -> None:
        guide, runtime = self.guide, self._watcher.runtime
        if guide.has_any and (prompt := runtime.prompt(payload)) is not None:
            if "agent_id" not in payload:  # A subagent's prompt is the model's own writing.
                await guide.hear(prompt)
            if blocks := await guide.blocks(prompt):
                await have_printed(runtime.at_prompt(blocks))
        elif reminders.is_due(payload):
            # A compaction may come in the middle of a turn. After a resume, the next prompt brings them.
            blocks = await guide.blocks() if payload["source"] == "compact" else ""
            await reminders.hand_over(self._watcher, payload, self._brief, blocks, have_printed)
        elif brief := runtime.brief_again(payload, self._brief):
            await have_printed(brief)
        else:
            await self._watcher.steers.hand_to(payload, have_printed)

    @cached_property
    def _brief(self) -> str:
        with suppress(FileNotFoundError):
            return (self._watcher.terminal.places.launch(self._watcher.launch.id) / BRIEF_FILE).read_text()
        return ""

    def _facts(self) -> Facts:
        return self._watcher.senses.signal, self._watcher.session.transcript, self._watcher.session.conversation

    def _remember(self) -> asyncio.Future[None] | None:
        """Between queued turns nothing is reported, and a restart would wait for an end that has been heard."""
        terminal, launch = self._watcher.terminal, self._watcher.launch
        signal, transcript, conversation = facts = self._facts()
        if facts == self._stored:
            return None
        row = {"signal": signal and json.dumps(asdict(signal)), "transcript": transcript and str(transcript)}
        moved = not self._stored or conversation != self._stored[2]
        self._stored = facts

        def remember(tx: Transaction) -> None:
            tx.update(Launch, launch.id, conversation=conversation, **row)
            if moved:
                event = Conversing(launch_id=launch.id, agent_id=launch.agent_id, conversation=conversation)
                terminal.outbox.add(tx, event)

        def forget_if_lost(stored: asyncio.Future[None]) -> None:
            if stored.cancelled() or stored.exception():
                self._stored = None

        stored = terminal.database.run(remember)
        stored.add_done_callback(forget_if_lost)
        return stored

    def _prompt_reported(self, message_id: str) -> asyncio.Future[None]:
        watcher = self._watcher
        delivery = watcher.delivery if watcher.delivery and watcher.delivery.message_id == message_id else None
        steps, agent_id = list(delivery.steps) if delivery else [], watcher.launch.agent_id
        if delivery:
            delivery.reported.set()
        return watcher.terminal.database.run(
            lambda tx: journal.settle(watcher.terminal, tx, agent_id, message_id, "delivered", BY_HOOK, steps)
        )

    async def read_spool(self) -> None:
        """Hooks that found nobody listening, oldest first."""
        async with self._reading_spool:
            spool, files = self._watcher.terminal.places.spool(self._watcher.launch.id), list[Path]()
            with suppress(FileNotFoundError):
                files = [each for each in spool.iterdir() if each.name[0] != "."]
            for file in sorted(files, key=lambda each: (each.stat().st_mtime_ns, each.name)):
                await self.hear_once(file.name, file.read_bytes())
                file.unlink()
