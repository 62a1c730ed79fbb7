"""Which dialog one launch shows. Each becomes one ask, with an id that no later dialog has."""

import asyncio
import json
import time
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING

from services.terminal import recording
from services.terminal.condition import KEY_QUIET_SECONDS, Observation
from services.terminal.runtimes.dialogs import Dialog
from services.terminal.screen import Screen, last_text
from services.terminal.tables import Launch
from shared.contracts.asks import Asked, Closing
from shared.contracts.base import Event
from shared.contracts.terminal import AskClosed, AskOpened
from shared.database import Transaction
from shared.ids import new_id

if TYPE_CHECKING:
    from services.terminal.watcher import Watcher

# A dialog may be caught half drawn.
STEADY_SECONDS = 0.2
IN_DOUBT_SECONDS = 2
# Some CLIs draw a dialog before they run its hook, which has the full text.
HOOK_SECONDS = 5
# No hook reports an answer at the terminal.
LOOK_SECONDS = 1
UNREADABLE = ""


@dataclass(frozen=True)
class OpenAsk:
    id: str
    fingerprint: str


class Asks:
    def __init__(self, watcher: "Watcher") -> None:
        self.open = OpenAsk(**json.loads(watcher.launch.ask)) if watcher.launch.ask else None
        self.answering = asyncio.Lock()
        """While it is held, a change in the dialog is our own doing."""
        self.next_look: float | None = None
        self._watcher = watcher
        self._heard_before_it = 0
        self._candidate: tuple[str, float] | None = None

    @property
    def is_superseded(self) -> bool:
        """Two dialogs can look the same, so another hook means another dialog."""
        return self._heard_before_it != self._watcher.senses.dialogs_heard

    def is_shown(self, screen: Screen) -> bool:
        dialog = self._watcher.runtime.dialog(screen)
        same = self.open is not None and self.open.fingerprint == (dialog.fingerprint if dialog else UNREADABLE)
        return same and not self.is_superseded

    def follow(self, screen: Screen, seen: Observation) -> None:
        """After a look."""
        waiting = self._watcher.status.state == "waiting_for_human"
        self.next_look = LOOK_SECONDS if waiting else None
        if self.answering.locked():
            return
        if not waiting or seen.reading.kind in ("prompt", "busy"):
            self._candidate = None
            self.close("at_the_terminal")
            return
        if self.open and self.is_shown(screen):
            self._candidate = None
            return
        dialog, now = self._watcher.runtime.dialog(screen, seen.signal), time.monotonic()
        fingerprint = dialog.fingerprint if dialog else UNREADABLE
        if not self._candidate or self._candidate[0] != fingerprint:
            self._candidate = (fingerprint, now)
        # What a person types into a dialog changes it with each key.
        typing = seen.key_age is not None and seen.key_age < KEY_QUIET_SECONDS
        patience = IN_DOUBT_SECONDS if not dialog or (typing and self.open) else STEADY_SECONDS
        if seen.signal and seen.signal.state == "busy" and not self.is_superseded:
            patience = HOOK_SECONDS
        if (left := self._candidate[1] + patience - now) > 0:
            self.next_look = min(left + 0.01, 0.25)
        else:
            self.close("replaced")
            self._open(OpenAsk(new_id(), fingerprint), self._asked(dialog, screen))

    def _asked(self, dialog: Dialog | None, screen: Screen) -> Asked:
        if dialog:
            options = [recording.storable(option) for option in dialog.options if "answer" in dialog.choices]
            return Asked(
                kind=dialog.kind, text=recording.storable(dialog.text), options=options, choices=[*dialog.choices]
            )
        status = self._watcher.status
        text = recording.storable("\n".join([status.detail or "", "", *last_text(screen.rows, 15)]))
        kind = status.reason if status.reason in ("permission", "plan") else "question"
        return Asked.model_validate({"kind": kind, "text": text, "options": [], "choices": []})

    def _open(self, ask: OpenAsk, asked: Asked) -> None:
        launch, self._heard_before_it = self._watcher.launch, self._watcher.senses.dialogs_heard
        self._store(
            ask, AskOpened(launch_id=launch.id, agent_id=launch.agent_id, ask_id=ask.id, asked=asked, at=time.time())
        )

    def close(self, outcome: Closing, text: str | None = None) -> None:
        if self.open:
            facts = {"agent_id": self._watcher.launch.agent_id, "ask_id": self.open.id}
            self._store(None, AskClosed(**facts, outcome=outcome, text=text, at=time.time()))

    def _store(self, ask: OpenAsk | None, event: Event) -> None:
        terminal, before = self._watcher.terminal, self.open

        def store(tx: Transaction) -> None:
            tx.update(Launch, self._watcher.launch.id, ask=ask and json.dumps(asdict(ask)))
            recording.send(terminal, tx)
            terminal.outbox.add(tx, event)

        def undo_if_lost(stored: asyncio.Future[None]) -> None:
            if stored.exception() and self.open is ask:
                # A later look tries again. One that was closed must match no dialog from now on.
                self.open, self._heard_before_it = before, -1

        self.open = ask
        terminal.database.run(store).add_done_callback(undo_if_lost)
