"""A launch's part of the timeline, and its tokens: from its hooks at once, and from its transcript between turns.

Entries are committed with the hook that brought them, and go to the router a little later, together. So they add
no commit and no call to a delivery.
"""

import asyncio
import logging
import re
import time
from collections import Counter, defaultdict
from collections.abc import Awaitable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import date
from typing import TYPE_CHECKING

from sqlmodel import col, delete, select

from services.terminal import transcripts
from services.terminal.condition import Observation
from services.terminal.context import Terminal
from services.terminal.edits import edited_paths
from services.terminal.endings import why_no_reply
from services.terminal.pasting import opening_id
from services.terminal.runtimes.base import Entry, Payload, Usage
from services.terminal.tables import Bookmark, Seen, Unsent
from shared.contracts.memory import without_memory
from shared.contracts.terminal import Note, Noted, Spent
from shared.contracts.timeline import EntryKind, Tokens
from shared.contracts.turns import OWN_PROMPT, Edited
from shared.database import Transaction
from shared.errors import TryLater
from shared.limits import MAX_TEXT_BYTES
from shared.topic import PRUNE_ROWS, Topic

if TYPE_CHECKING:
    from services.terminal.watcher import Watcher

log = logging.getLogger(__name__)
topic = Topic[Terminal]()

GATHER_SECONDS = 0.1
BETWEEN_SENDS_SECONDS = 0.5
# A CLI may write its transcript this long after its turn has ended.
LATE_SECONDS = 1
TOOL_CHARACTERS = 2000
PROMPT_CHARACTERS = 100_000
# Neither JSON nor PostgreSQL holds these, and a CLI that cuts a text short can leave half a pair.
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


def storable(text: str, limit: int = MAX_TEXT_BYTES) -> str:
    rest = f"\n[{len(text) - limit:,} more characters]" if len(text) > limit else ""
    return _UNSTORABLE.sub("\ufffd", text[:limit]) + rest


class Recorder:
    def __init__(self, watcher: "Watcher") -> None:
        self.open_prompt: str | None = None
        """The last prompt, until its turn has a reply or is known to have none."""
        self.awaits_reply = False
        """The transcript may yet show a reply. After another prompt, it would pass for the answer to that."""
        self._watcher = watcher
        self._terminal = watcher.terminal
        self._agent_id = watcher.launch.agent_id
        self._unread = True
        self._resting_since: float | None = None
        if watcher.senses.signal and watcher.senses.signal.state in ("busy", "waiting_for_human"):
            self.open_prompt = ""

    def note(self, tx: Transaction, kind: EntryKind, text: str, ref: str | None = None) -> None:
        limit = {"tool": TOOL_CHARACTERS, "reply": MAX_TEXT_BYTES}.get(kind, PROMPT_CHARACTERS)
        text = without_memory(text) if kind == "prompt" else text
        note = Note(at=time.time(), kind=kind, text=storable(text, limit), ref=ref)
        tx.insert(Unsent, agent_id=self._agent_id, note=note.model_dump_json())
        tx.after_commit(self._terminal.notes_added.set)

    def add(self, payload: Payload) -> Awaitable[None] | None:
        async def finish(storing: Awaitable[None]) -> None:
            with self._never_in_the_way():
                await storing

        with self._never_in_the_way():
            if paths := edited_paths(payload, self._watcher.session.dir):
                event = Edited(agent_id=self._agent_id, launch_id=self._watcher.launch.id, paths=paths, at=time.time())
                return finish(self._terminal.database.run(lambda tx: self._terminal.outbox.add(tx, event)))
            if items := list(map(self._within_the_turn, self._watcher.runtime.entries(payload))):
                self.expect_more()
                self._follow_turns(items)
                return finish(self._terminal.database.run(lambda tx: self._store(tx, items)))
        return None

    def _within_the_turn(self, item: Entry | Usage) -> Entry | Usage:
        """A background task that ends during a turn starts no other, so the reply is still to that turn's prompt."""
        match item:
            case Entry(kind="prompt", text=text) if self.open_prompt is not None and text.startswith(OWN_PROMPT):
                return Entry("tool", text, "Background task")
        return item

    @contextmanager
    def _never_in_the_way(self) -> Iterator[None]:
        """A CLI's next version may write what we cannot read. That costs entries, and must not stop deliveries."""
        try:
            yield
        except TryLater:
            raise
        except Exception as error:  # Its text could quote the conversation.
            log.warning("A timeline entry was not read: %s", type(error).__name__, extra={"agent_id": self._agent_id})

    def expect_more(self) -> None:
        self._unread, self._resting_since, self.awaits_reply = True, None, False

    async def follow(self, seen: Observation) -> None:
        """After a look."""
        watcher, now = self._watcher, time.monotonic()
        if watcher.status.state not in ("idle", "blocked"):
            self.expect_more()
            return
        if not self._unread:
            return
        began = self._resting_since = self._resting_since or now
        complete = now - began >= LATE_SECONDS
        if complete or self.open_prompt is not None or not watcher.runtime.hooked:
            await self._read_on()
        if self._resting_since != began:  # A hook came meanwhile.
            return
        cut_short = watcher.status.state == "blocked" or seen.reading.turn_ended
        if self.open_prompt is not None and (complete or cut_short):
            interrupted_ago = 0 if watcher.interrupting.locked() else now - watcher.interrupted_at
            await self._no_reply(why_no_reply(seen, watcher.status.detail, interrupted_ago))
        self.awaits_reply = self.open_prompt is not None
        self._unread &= not complete

    def next_look(self) -> float | None:
        if not (self._unread and self._resting_since):
            return None
        if self.awaits_reply:
            return 0.05
        left = max(self._resting_since + LATE_SECONDS - time.monotonic(), 0.01)
        # With no hook, only a look shows that a prompt has opened a dialog or started a turn.
        return left if self._watcher.runtime.hooked else min(left, 0.2)

    async def finish(self) -> None:
        await self._read_on()
        if self.open_prompt is not None:
            await self._no_reply("The agent ended during the turn.")
        await self._terminal.database.run(lambda tx: send(self._terminal, tx))

    async def _no_reply(self, why: str) -> None:
        self.open_prompt = None
        await self._terminal.database.run(lambda tx: self.note(tx, "no_reply", why))

    async def _read_on(self) -> None:
        watcher, database = self._watcher, self._terminal.database
        bookmark = await database.run(lambda tx: tx.find(Bookmark, self._agent_id))
        before = bookmark.cursor if bookmark else None

        def store(tx: Transaction) -> None:
            tx.put(Bookmark, self._agent_id, cursor=cursor)
            tx.after_commit(self._follow_turns, [item for item in items if not self._was_seen(tx, item)])
            self._store(tx, items)

        with self._never_in_the_way():
            items, cursor = await asyncio.to_thread(transcripts.read_on, watcher.runtime, watcher.session, before)
            if cursor != before:
                await database.run(store)

    def _follow_turns(self, items: Sequence[Entry | Usage]) -> None:
        for item in items:
            if isinstance(item, Entry) and item.kind != "tool":
                self.open_prompt = item.text if item.kind == "prompt" else None

    def _was_seen(self, tx: Transaction, item: Entry | Usage) -> Seen | None:
        return tx.find(Seen, self._key(item)) if item.key else None

    def _key(self, item: Entry | Usage) -> str:
        return storable(f"{self._agent_id} {type(item).__name__} {item.key}", 500)

    def _store(self, tx: Transaction, items: Sequence[Entry | Usage]) -> None:
        spent: defaultdict[date, Counter[str]] = defaultdict(Counter)
        for item in items:
            seen, now = self._was_seen(tx, item), time.time()
            if isinstance(item, Usage):
                counted = Counter(dict(Tokens.model_validate_json(seen.tokens or "{}")) if seen else {})
                total = counted | Counter(input=item.input, cached=item.cached, output=item.output)
                spent[date.fromtimestamp(item.at or now)] += total - counted
                tx.put(Seen, self._key(item), at=now, tokens=Tokens(**total).model_dump_json())
            elif not seen:
                text = f"{item.tool}: {item.text}" if item.tool else item.text
                self.note(tx, item.kind, text, opening_id(text) if item.kind == "prompt" else None)
                if item.key:
                    tx.insert(Seen, key=self._key(item), at=now)
        for day, tokens in spent.items():
            if tokens:
                self._terminal.outbox.add(tx, Spent(agent_id=self._agent_id, day=day, tokens=Tokens(**tokens)))


def send(terminal: Terminal, tx: Transaction) -> None:
    """Call it before any event that these entries must precede."""
    notes: defaultdict[str, list[Note]] = defaultdict(list)
    for row in tx.all(select(Unsent).order_by(col(Unsent.seq))):
        notes[row.agent_id].append(Note.model_validate_json(row.note))
    for agent_id, gathered in notes.items():
        terminal.outbox.add(tx, Noted(agent_id=agent_id, notes=gathered))
    if notes:
        tx.execute(delete(Unsent))


@topic.at_start
async def start(terminal: Terminal) -> None:
    terminal.spawn(_send_forever(terminal))


async def _send_forever(terminal: Terminal) -> None:
    while True:
        terminal.notes_added.clear()
        with suppress(TryLater):
            await terminal.database.run(lambda tx: send(terminal, tx))
            await asyncio.sleep(BETWEEN_SENDS_SECONDS)
            await terminal.notes_added.wait()
        await asyncio.sleep(GATHER_SECONDS)


@topic.prunes
def prune(tx: Transaction, before: float) -> int:
    old = select(Seen.key).where(Seen.at < before).limit(PRUNE_ROWS)
    return tx.execute(delete(Seen).where(col(Seen.key).in_(old))).rowcount
