"""Aider. It has no hooks and no tools: its screen tells its state, and its chat history the rest."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import ClassVar

from services.terminal.runtimes.base import Entry, Payload, Reading, Runtime, Session, Setup, Signal, Usage
from services.terminal.runtimes.common import failure, flags
from services.terminal.runtimes.dialogs import Choice, Menu, Step, paragraphs
from services.terminal.screen import Box, Layout, Screen, cells
from shared.secrets import write_private

_SHELL_NOTE = " To run a `backline` command, offer it in a fenced bash block; the owner is asked to approve it."
_HEADING = "# aider chat started"
_PROMPT = re.compile(r"(?:[a-z-]+ ?)?(?:multi)?>(?: |$)")
_QUESTION = re.compile(r"(.*?) ?(\(Y\)es/\(N\)o.*?) ?\[\w+\]:(.{0,20})")
_PERMISSION = re.compile(r"Run shell command|Create new file|Allow edits|Edit the files|Run pip install")
_CLEARED = re.compile(rb"(?ms).*^> All (?:files dropped and )?chat history cleared\.  $")
_TOKENS = re.compile(r"> Tokens: ([\d.]+k?) sent(?:, [\d.]+k? cache write)?(?:, ([\d.]+k?) cache hit)?, ([\d.]+k?) rec")


def _find_box(screen: Screen) -> Layout | None:
    """Each row of the input repeats the prompt. Above it are the files in the chat, and then a rule."""
    rows, y = screen.rows, screen.cursor_y
    if not screen.cursor_visible or not (sign := _PROMPT.match(rows[y])):
        return None
    prompt = sign[0].rstrip()
    first = last = y
    while first and rows[first - 1].startswith(prompt):
        first -= 1
    while last + 1 < len(rows) and rows[last + 1].startswith(prompt):
        last += 1
    rule = first
    while rule and rows[rule - 1] and not rows[rule - 1].startswith("──"):
        rule -= 1
    # Only a tall draft or a cleared screen hides the rule. A command that it runs may have a prompt like its own.
    if not (rows[rule - 1] if rule else first == 0 or rows[0].startswith("Readonly:")):
        return None
    lines = [row[len(prompt) + 1 :] for row in rows[first : last + 1]]
    empty = lines == [""] and screen.cursor_x == len(prompt) + 1
    box = Box("\n".join(lines).strip(), empty, len(lines), on_new_line=y > first and not lines[y - first])
    return Layout(rows[: max(rule - 1, 0)], box, rows[last + 1 :])


def _question(screen: Screen) -> tuple[int, re.Match[str]] | None:
    """Its first row. In a narrow pane it takes up to three."""
    y = screen.cursor_y
    for first in range(y, max(y - 3, -1), -1) if screen.cursor_visible and screen.cursor_x else ():
        found = _QUESTION.fullmatch("".join(screen.rows[first : y + 1]))
        if found and "?" in found[1]:
            return first, found
    return None


def _count(tokens: str | None) -> int:
    return round(float(tokens[:-1]) * 1000) if tokens and tokens.endswith("k") else int(tokens or 0)


def _users_reading(setup: Setup) -> list[str]:
    """`--read` replaces the files that the user's own configuration names, so they are named again."""
    import yaml

    root = next((folder for folder in (setup.dir, *setup.dir.parents) if (folder / ".git").exists()), setup.dir)
    named = yaml.safe_load(setup.environment.get("AIDER_READ", ""))
    for folder in (setup.dir, root, Path(setup.environment.get("HOME") or Path.home())):
        with suppress(OSError, AttributeError, yaml.YAMLError):  # Aider itself reports a broken file.
            named = named or yaml.safe_load((folder / ".aider.conf.yml").read_bytes()).get("read")
    return [str(name) for name in (named if isinstance(named, list) else [named]) if name]


def _leave_out_what_was_cleared(history: Path) -> None:
    """Aider would restore that too. It becomes one comment of the same length, since the timeline keeps an offset."""
    with history.open("r+b") as file:
        if cleared := _CLEARED.match(file.read()):
            file.seek(0)
            file.write(_HEADING.encode().ljust(cleared.end()))


class Aider(Runtime):
    name = "aider"
    install = "uv tool install --python 3.12 aider-chat"
    tested_version = "0.86.2"
    hooked = False
    resumable = True
    interrupt_keys = ("C-c",)
    between_interrupts = 2.1
    takes = ("model", "effort", "endpoint")
    permission_modes: ClassVar[Mapping[str, tuple[str, ...]]] = {
        "ask": (),
        "plan": ("--chat-mode=ask",),
        "bypass": ("--yes-always",),
    }

    def command(self, setup: Setup) -> list[str]:
        # With no suffix, or Aider would run a lexer over it at the first key of every prompt.
        brief, options = setup.folder / "instructions", setup.options
        write_private(brief, setup.brief + _SHELL_NOTE)
        history = setup.keep / f"aider-{self.first_conversation(setup)}.md"
        if setup.resume:
            _leave_out_what_was_cleared(history)
        values = {
            "--chat-history-file": str(history),
            "--input-history-file": str(setup.keep / "aider-input"),
            "--notifications-command": f"""echo '{{"hook_event_name": "Notification"}}' | {setup.hook_command}""",
            "--model": options.model,
            "--reasoning-effort": options.effort,
            "--openai-api-base": options.endpoint,
        }
        return [
            setup.program,
            *(f"--read={path}" for path in (*_users_reading(setup), brief)),
            *flags(values),
            # A link in a message would hold it at a question. The rest give the screen that `read` knows.
            *("--notifications", "--no-detect-urls", "--pretty", "--fancy-input", "--no-multiline"),
            *(["--no-check-model-accepts-settings"] if options.effort else []),  # Or it drops an unlisted model's.
            *(["--restore-chat-history"] if setup.resume else []),
            *self._mode(options),
            *options.arguments,
        ]

    def first_conversation(self, setup: Setup) -> str:
        return setup.resume or setup.folder.name

    def can_resume(self, session: Session) -> bool:
        return self.transcript(session).exists()

    def read(self, screen: Screen) -> Reading:
        if question := _question(screen):
            asked = question[1][1]
            return Reading("dialog", reason="permission" if _PERMISSION.match(asked) else "question", detail=asked)
        if not (layout := _find_box(screen)):
            # Nothing marks a turn, except that nothing waits for input.
            return Reading("unrecognised" if screen.cursor_visible and screen.cursor_x else "busy")
        turn = re.split(rf"(?m)^{_PROMPT.pattern}.*", "\n".join(layout.above))[-1]
        _, failed, error = turn.rpartition("litellm.")
        if failed and re.match(r"\w+Error", error) and "\nTokens: " not in error:
            said = " ".join(error.split())[:500]
            return Reading("prompt", layout.box, failure(said), said, turn_ended=True)
        return Reading("prompt", layout.box, turn_ended="^C again to exit" in turn)

    def _menu(self, screen: Screen) -> Menu | None:
        if not (question := _question(screen)):
            return None
        first, found = question
        # What it asks about stands just above, in reverse video.
        rows, start = cells(screen.styled[:first]), first
        while start and all(style.inverse for char, style in rows[start - 1] if char != " "):
            start -= 1
        subject = paragraphs(screen.rows[start:first])
        body = f"{'' if start or not subject else '[Its start is off the screen.]'}\n{subject}\n{found[1]}".strip()
        return Menu(body, tuple(re.sub("[()]", "", found[2]).split("/")))

    def keys(self, screen: Screen, choice: Choice, answer: str = "") -> list[Step] | None:
        """It takes an option's first letter and Enter. "Don't ask again" is a lasting no."""
        if not (menu := self._menu(screen)):
            return None
        option = {"approve": 0, "deny": 1, "answer": menu.named(answer)}.get(choice)
        if option is None:
            return None
        letter, still = menu.options[option][0].lower(), self._still(menu)

        def typed(text: str) -> Callable[[Screen], bool]:
            return lambda now: still(now) and (found := _question(now)) is not None and found[1][3].strip() == text

        return [Step(typed(""), letter), Step(typed(letter), "Enter")] if typed("")(screen) else None

    def signal(self, payload: Payload) -> Signal | None:
        """It comes after a call to the model, just before the prompt or a question is drawn."""
        return Signal("Notification", "idle")

    def transcript(self, session: Session) -> Path:
        return session.keep / f"aider-{session.conversation}.md"

    def recorded_prompts(self, line: str) -> Iterable[str]:
        return [line[5:]] if line.startswith("#### ") else []

    def recorded(self, lines: Sequence[str], place: str) -> Iterable[Entry | Usage]:
        def speaker(line: str) -> str:
            # Aider ends its own lines with two spaces, which tells them from a reply's headings and quotations.
            return line[0] if line.startswith(("####", ">")) and line.endswith("  ") else "model"

        said = [line for line in lines if not line.startswith(_HEADING)]
        for number, (who, group) in enumerate(groupby(said, speaker)):
            block, key = list(group), f"{place}:{number}"
            if who == "#":
                yield Entry("prompt", "\n".join(line[5:-2] for line in block), key=key)
            elif who == "model" and (text := "\n".join(block).strip()):
                yield Entry("reply", text, key=key)
            for at, line in enumerate(block if who == ">" else []):
                if used := _TOKENS.match(line):
                    sent, cached, received = map(_count, used.groups())
                    yield Usage(f"{key}:{at}", max(sent - cached, 0), received, cached)
                elif did := re.match(r"> (Running|Applied edit to) (.*)  ", line):
                    yield Entry("tool", did[2], "shell" if did[1] == "Running" else "edit", f"{key}:{at}")


RUNTIME = Aider()
