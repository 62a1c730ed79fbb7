"""All that differs between agent CLIs. A runtime knows nothing of tmux or the database.

Methods that take a `Setup` or a `Session` may touch files, and block: use a thread. The rest are pure.
"""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import ClassVar, get_args

from services.terminal.runtimes.common import added_context
from services.terminal.runtimes.dialogs import Choice, Dialog, Kind, Menu, Step
from services.terminal.runtimes.types import Entry, Options, Payload, Reading, Session, Setup, Signal, Usage
from services.terminal.screen import Screen, fingerprint
from shared.errors import Invalid

__all__ = ["Entry", "Options", "Payload", "Reading", "Runtime", "Session", "Setup", "Signal", "Usage"]


class Runtime(ABC):
    name: str
    install: str
    """How to get its program."""
    tested_version: str | None = None
    verified: bool = True
    """False: written from its documentation, and never run."""
    pasted: bool = True
    """False: a message is printed in the pane, and never enters the program."""
    hooked: bool = True
    """False: no hook reports a prompt or a dialog. Only the screen tells its state, and the transcript a delivery."""
    prefers_keyless: bool = False
    """The model takes a keyless message as the user's own words, so ordinary messages go that way too."""
    steerable: bool = False
    resumable: bool = False
    zero_when_killed: bool = False
    """SIGTERM gives the same exit status as a person's quitting."""
    max_characters: int | None = None
    warm_up: float = 0.2
    """How long its first prompt must stand before it takes input."""
    starts_at_hook: bool = False
    """Its first prompt counts only once a hook has run."""
    before_enter: float = 0
    """An Enter sooner than this after a paste is taken as part of it."""
    interrupt_keys: tuple[str, ...] = ()
    """Only for a running turn: at the prompt they do other things."""
    between_interrupts: float = 0
    """A second interrupt sooner than this would end the program."""
    fails_silently: bool = False
    """No hook runs when a request to the model fails, so only a look finds a limit."""
    skill_folders: tuple[str, ...] = ()
    """Where in a project it reads skills. Links belong in the first."""

    prompt_hook: str = ""
    """The hook that runs as a prompt is submitted, and can add to it."""
    tool_hook: str = ""
    """The hook that runs before a tool, and can refuse it."""
    tool_names: ClassVar[Mapping[str, tuple[str, ...]]] = {}
    """Its own names for Claude Code's tools, so that a rule holds after a change of runtime."""
    self_prompting_tools: tuple[str, ...] = ()
    """By these the model schedules a prompt for itself, which a hook cannot tell from a typed one."""

    takes: tuple[str, ...] = ()
    """Which of `model`, `effort`, `config` and `endpoint` it has."""
    efforts: tuple[str, ...] = ()
    """Empty if they depend on the model."""
    permission_modes: ClassVar[Mapping[str, tuple[str, ...]]] = {"ask": ()}
    """Each mode's arguments."""
    config_variable: str | None = None
    default_config: str = ""
    """Under the home."""

    approving: str | None = None
    """This and the next two are patterns for the start of a dialog's option."""
    approving_for_conversation: str | None = None
    writing_in: str | None = None

    # The launch

    def program(self) -> str:
        return self.name

    def check(self, options: Options) -> None:
        for option in ("model", "effort", "config", "endpoint"):
            if getattr(options, option) and option not in self.takes:
                raise Invalid(f"The {self.name} runtime has no {option} setting; leave it out.")
        for what, value, known in (
            ("effort", options.effort, self.efforts),
            ("permission mode", options.permission_mode, self.permission_modes),
        ):
            if value and known and value not in known:
                raise Invalid(f"The {self.name} runtime has no {what} `{value}`; choose from {', '.join(known)}.")

    @abstractmethod
    def command(self, setup: Setup) -> list[str]:
        """It also writes the files that the launch needs, in `setup.folder` and `setup.keep` only."""

    def environment(self, setup: Setup) -> dict[str, str]:
        """Set on top of `setup.environment`."""
        config = setup.options.config
        return {self.config_variable: str(config)} if config and self.config_variable else {}

    def config_folder(self, setup: Setup) -> Path:
        usual = Path(setup.environment.get("HOME") or Path.home(), self.default_config)
        return setup.options.config or Path(setup.environment.get(self.config_variable or "") or usual)

    def _mode(self, options: Options) -> tuple[str, ...]:
        return self.permission_modes[options.permission_mode or "ask"]

    # The conversation

    def first_conversation(self, setup: Setup) -> str | None:
        """The conversation's id, if it is known before any hook."""
        return setup.resume

    def conversation(self, payload: Payload) -> str | None:
        """The id changes when a person clears the conversation or opens another."""
        found = payload.get("session_id")
        return found if isinstance(found, str) and "agent_id" not in payload else None

    def can_resume(self, session: Session) -> bool:
        """False if the CLI has no record of `session.conversation`, as when it never had a prompt."""
        return self.resumable and bool(session.conversation)

    # The screen

    @abstractmethod
    def read(self, screen: Screen) -> Reading: ...

    def wants_next_key(self, screen: Screen) -> bool:
        """Whether it has taken one of its `interrupt_keys`, and asks for the next."""
        return False

    def escape(self, text: str) -> str:
        """What this CLI needs beyond the router's sanitiser, for a message to stay text."""
        return text

    def is_placeholder(self, shown: str, text: str) -> bool:
        """Whether the input box would show this in place of that pasted text."""
        return False

    def dialog(self, screen: Screen, signal: Signal | None = None) -> Dialog | None:
        if not (menu := self._open_menu(screen)):
            return None
        choices = tuple(choice for choice in get_args(Choice) if self.keys(screen, choice, "1"))
        options = tuple(" ".join(option.split()) for option in menu.options)
        text = menu.in_full(signal.text if signal else None)
        return Dialog(self._kind(screen), text, options, choices, menu.fingerprint)

    def keys(self, screen: Screen, choice: Choice, answer: str = "") -> list[Step] | None:
        """None if this dialog has no such choice. An answer is an option's label or number, or free text."""
        if not (menu := self._open_menu(screen)):
            return None
        if choice == "deny":
            return self._deny(menu)
        if choice == "answer":
            named, free = menu.named(answer), menu.find(self.writing_in)
            if named is None and free is not None and answer.strip():
                return self._write_in(menu, free, " ".join(answer.split()))
            return None if named in (None, free) else self._pick(menu, named or 0)
        option = menu.find(self.approving if choice == "approve" else self.approving_for_conversation)
        return None if option is None or self._kind(screen) == "question" else self._pick(menu, option)

    def _menu(self, screen: Screen) -> Menu | None:
        """Called only for a screen that shows a dialog."""
        return None

    def _open_menu(self, screen: Screen) -> Menu | None:
        return self._menu(screen) if self.read(screen).kind == "dialog" else None

    def _kind(self, screen: Screen) -> Kind:
        reason = self.read(screen).reason
        return "permission" if reason == "permission" else "plan" if reason == "plan" else "question"

    def _still(self, menu: Menu, selected: int | None = None) -> Callable[[Screen], bool]:
        def holds(screen: Screen) -> bool:
            now = self._open_menu(screen)
            return now is not None and now.fingerprint == menu.fingerprint and selected in (None, now.selected)

        return holds

    def _move(self, menu: Menu, option: int, back: str = "Up", on: str = "Down") -> list[Step]:
        start = menu.selected or 0
        key, way = (on, 1) if option > start else (back, -1)
        return [Step(self._still(menu, at), key) for at in range(start, option, way)]

    def _pick(self, menu: Menu, option: int) -> list[Step] | None:
        # A digit is safer than Enter, which would approve whatever opened next. A text field would take it.
        if menu.numbered and option < 9 and (menu.selected is None or menu.selected != menu.find(self.writing_in)):
            return [Step(self._still(menu), str(option + 1))]
        return [*self._move(menu, option), Step(self._still(menu, option), "Enter")]

    def _deny(self, menu: Menu) -> list[Step] | None:
        return [Step(self._still(menu), "Escape")]

    def _write_in(self, menu: Menu, option: int, answer: str) -> list[Step] | None:
        return [*self._move(menu, option), *self._type(menu, answer, self._still(menu, option))]

    def _type(self, menu: Menu, answer: str, field_is_open: Callable[[Screen], bool]) -> list[Step]:
        def holds_it(screen: Screen) -> bool:
            now = self._open_menu(screen)
            below = fingerprint("".join(screen.rows)).rpartition(fingerprint(menu.body)[-40:] or " ")[2]
            return now is not None and now.body == menu.body and fingerprint(answer)[-20:] in below

        return [Step(field_is_open, text=answer), Step(holds_it, "Enter")]

    # Hooks

    def signal(self, payload: Payload) -> Signal | None:
        return None

    def prompt(self, payload: Payload) -> str | None:
        """The prompt that a hook reports as submitted, without any paste wrapper."""
        return None

    def entries(self, payload: Payload) -> Iterable[Entry | Usage]:
        """What a hook adds to the timeline. The transcript adds the rest, and nothing comes from both."""
        return ()

    def steer(self, payload: Payload, text: str) -> str | None:
        """What this hook must print to put the text into the running turn, if it can."""
        return None

    def at_prompt(self, text: str) -> str:
        """What `prompt_hook` must print, on one line, for the model to get this text."""
        return added_context({"hook_event_name": self.prompt_hook}, text)

    def refusal(self, reason: str) -> str:
        """What `tool_hook` must print, on one line."""
        decision = {"permissionDecision": "deny", "permissionDecisionReason": reason}
        return json.dumps({"hookSpecificOutput": {"hookEventName": self.tool_hook, **decision}})

    def brief_again(self, payload: Payload, brief: str) -> str | None:
        """What this hook must print, if it marks a moment at which the model lacks the launch's brief."""
        return None

    # The keyless channel

    def push(self, session: Session, signal: Signal | None, text: str, screen: Screen) -> Callable[[], None] | None:
        """A way to submit this text with no keys, if there is one for this screen. The evidence is as for a paste.

        The way blocks too, and raises OSError only if it has sent nothing.
        """
        return None

    # The transcript

    def transcript(self, session: Session) -> Path | None:
        """The file that grows as this conversation goes on."""
        return session.transcript

    def transcripts(self, session: Session) -> Iterable[Path]:
        """Where else a prompt may be recorded, when no hook has named the place."""
        return ()

    def subagent_transcripts(self, transcript: Path) -> Iterable[Path]:
        """Where the tokens of this conversation's subagents are recorded, if apart from its own."""
        return ()

    def recorded_prompts(self, line: str) -> Iterable[str]:
        """The prompts in one line of a transcript, without any paste wrapper."""
        return ()

    def recorded(self, lines: Sequence[str], place: str) -> Iterable[Entry | Usage]:
        """What the lines written since the last turn's end add to the timeline. `place` names where they start."""
        return ()
