import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from services.terminal.screen import Box, Screen, last_text
from shared.contracts.agents import Reason

Payload = Mapping[str, Any]


@dataclass(frozen=True)
class Reading:
    """What a screen shows."""

    kind: Literal["prompt", "busy", "dialog", "browsing", "starting", "unrecognised"]
    box: Box | None = None
    reason: Reason | None = None
    """Which dialog; at the prompt, which error the last turn ended with."""
    detail: str | None = None
    turn_ended: bool = False
    """The screen says that the last turn was interrupted or failed."""
    scrolled: bool = False
    """Its own view has been scrolled back, and a new prompt would make it jump."""


@dataclass(frozen=True)
class Signal:
    """What a hook says."""

    event: str
    state: Literal["idle", "busy", "waiting_for_human", "blocked"]
    reason: Reason | None = None
    detail: str | None = None
    only_in_turn: bool = False
    """It can arrive after its turn has ended, and then means nothing."""
    settle: float = 0
    """A dialog may still open for this many seconds."""


@dataclass(frozen=True)
class Setup:
    """What a launch hands its runtime."""

    program: str
    folder: Path
    """Private to the launch, for files that the runtime's arguments name."""
    hook_command: str
    brief: str
    tools_url: str


class Runtime(ABC):
    name: str
    install: str
    """How to get its program."""
    pasted: bool = True
    """False: a message is printed in the pane, and never enters the program."""
    max_characters: int | None = None
    warm_up: float = 0.2
    """How long its first prompt must stand before it takes input."""

    def program(self) -> str:
        return self.name

    @abstractmethod
    def command(self, setup: Setup) -> list[str]: ...

    @abstractmethod
    def read(self, screen: Screen) -> Reading: ...

    def is_placeholder(self, shown: str, text: str) -> bool:
        """Whether the input box would show this in place of that pasted text."""
        return False

    def keyless(self, transcript: Path, signal: Signal | None, text: str) -> Callable[[], None] | None:
        """A way to submit this text with no keys, if there is one now. Both steps block: use a thread.

        The way raises OSError only if it has sent nothing.
        """
        return None

    def signal(self, payload: Payload) -> Signal | None:
        return None

    def prompt(self, payload: Payload) -> str | None:
        """The prompt that a hook reports as submitted, without any paste wrapper."""
        return None

    def transcripts(self, folder: str) -> Iterable[Path]:
        """Where the transcript may be, when no hook has named it."""
        return ()

    def recorded_prompts(self, entry: Payload) -> Iterable[str]:
        """The prompts in one line of a transcript, without any paste wrapper."""
        return ()


def read_without_box(screen: Screen, browsing: str, dialogs: Iterable[tuple[str, Reason, str]]) -> Reading:
    """`browsing` matches the footer of a history view or search."""
    if re.search(browsing, " ".join(last_text(screen.rows, 2))):
        return Reading("browsing")
    text = "\n".join(last_text(screen.rows, 25))
    for pattern, reason, detail in dialogs:
        if re.search(pattern, text):
            return Reading("dialog", reason=reason, detail=detail)
    return Reading("unrecognised")
