"""What the terminal service and a runtime hand each other."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any, Literal

from services.terminal.screen import Box
from shared.contracts.agents import Reason
from shared.contracts.timeline import Tokens

Payload = Mapping[str, Any]


@dataclass(frozen=True)
class Options:
    """What the owner chose for an agent, itself or through its profile."""

    model: str | None = None
    effort: str | None = None
    permission_mode: str | None = None
    """One of the runtime's `permission_modes`. None is `ask`."""
    arguments: tuple[str, ...] = ()
    config: Path | None = None
    """In place of the CLI's usual folder of settings, sign-in and conversations."""
    endpoint: str | None = None


@dataclass(frozen=True)
class Setup:
    """What a launch hands its runtime."""

    program: str
    folder: Path
    """Private to the launch, for files that the runtime's arguments name."""
    hook_command: str
    brief: str
    tools_url: str
    dir: Path
    keep: Path
    """Private to the agent, and the same at each of its launches."""
    socket: Path
    """A free path, private to the launch and short enough for a Unix socket."""
    environment: Mapping[str, str]
    """What the launch inherits, with its profile's variables."""
    options: Options
    resume: str | None = None
    subagents: bool = True


@dataclass(frozen=True)
class Session:
    """Where a running launch has its things. It holds no secret."""

    dir: Path
    keep: Path
    socket: Path
    config: Path
    """From `Runtime.config_folder`."""
    conversation: str | None = None
    transcript: Path | None = None
    """As a hook has named it."""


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
    text: str | None = None
    """All that a dialog is about."""


@dataclass(frozen=True)
class Entry:
    """A line of the timeline. A turn's last `reply` is its answer."""

    kind: Literal["prompt", "reply", "tool"]
    text: str
    tool: str | None = None
    key: str | None = None
    """Set when it comes from a transcript, which may hold it more than once."""


@dataclass(frozen=True)
class Usage:
    """The tokens of one call to the model. It may be reported again under the same key; the last report holds."""

    key: str
    input: int
    """Without the cached ones."""
    output: int
    cached: int = 0
    model: str | None = None
    at: float | None = None

    def __post_init__(self) -> None:
        """Refused as it is read, since later it would fail the commit that it shares with others."""
        Tokens.model_validate({"input": self.input, "cached": self.cached, "output": self.output}, strict=True)
        date.fromtimestamp(self.at or 0)
