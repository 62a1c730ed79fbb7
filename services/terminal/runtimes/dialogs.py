"""A dialog as the owner is shown it, and the keys that answer it."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from hashlib import sha256
from textwrap import dedent
from typing import Literal

from services.terminal.screen import Screen, fingerprint

Kind = Literal["permission", "plan", "question"]
Choice = Literal["approve", "approve_for_conversation", "deny", "answer"]

_NUMBERED = re.compile(r"( *[❯›●]? *)(\d+)\. +(.*)")
_SELECTED = re.compile(r" *[❯›●] +")
_RULE = re.compile(r"[\s─╌▔╭╮╰╯]*")
# Shorter lines, such as a closing bracket, are on many screens.
_TELLING_CHARACTERS = 12


@dataclass(frozen=True)
class Dialog:
    kind: Kind
    text: str
    options: tuple[str, ...]
    choices: tuple[Choice, ...]
    fingerprint: str
    """The same while the selection moves or the text is wrapped anew, and also for a second dialog just like it."""


@dataclass(frozen=True)
class Step:
    """Once `when` holds of the pane, press `key`, or paste `text` in brackets. If it never does, give up."""

    when: Callable[[Screen], bool]
    key: str | None = None
    text: str | None = None


@dataclass(frozen=True)
class Menu:
    """A dialog as it is drawn."""

    body: str
    options: tuple[str, ...] = ()
    selected: int | None = None
    numbered: bool = False

    @property
    def fingerprint(self) -> str:
        return sha256("".join("".join((self.body, *self.options)).split()).encode()).hexdigest()[:16]

    def find(self, pattern: str | None) -> int | None:
        return next((at for at, option in enumerate(self.options) if pattern and re.match(pattern, option)), None)

    def named(self, answer: str) -> int | None:
        """The option with this label, or else this number. A description may follow a label."""
        wanted = answer.strip().casefold()
        labels = [re.split(r" {2,}|\n", option)[0].casefold() for option in self.options]
        numbers = [str(at + 1) for at in range(len(labels))]
        return next((names.index(wanted) for names in (labels, numbers) if wanted in names), None)

    def in_full(self, reported: str | None) -> str:
        """A pane cuts a long text short. The hook's text is added only if it is about this dialog."""
        shown = fingerprint(self.body)
        lines = [line for line in map(fingerprint, (reported or "").splitlines()) if line]
        ends = (end for line in lines for end in (line[:60], line[-60:]) if len(end) >= _TELLING_CHARACTERS)
        if all(line in shown for line in lines) or not any(end in shown for end in ends):
            return self.body
        return f"{self.body}\n\nIn full:\n{reported}"


def read_menu(rows: Sequence[str]) -> Menu:
    """The options are the last list in these rows: the text above them may hold a list of its own."""
    return _numbered(rows) or _unnumbered(rows) or Menu(paragraphs(rows))


def paragraphs(rows: Sequence[str]) -> str:
    text = dedent("\n".join("" if _RULE.fullmatch(row) else row.rstrip() for row in rows))
    return re.sub(r"\n{3,}", "\n\n", text).strip()


def _numbered(rows: Sequence[str]) -> Menu | None:
    found: list[tuple[int, re.Match[str]]] = []
    for at in reversed(range(len(rows))):
        if not (row := _NUMBERED.match(rows[at])):
            continue
        if not found or (row.end(2) == found[0][1].end(2) and int(row[2]) == int(found[0][1][2]) - 1):
            found.insert(0, (at, row))
            if row[2] == "1":
                break
    else:
        return None
    options = []
    for at, row in found:
        lines = [row[3].rstrip()]
        for more in rows[at + 1 :]:
            if not more.strip() or more[: row.start(3)].strip():
                break
            lines.append(more.strip())
        options.append("\n".join(lines))
    selected = next((number for number, (_, row) in enumerate(found) if row[1].strip()), None)
    return Menu(paragraphs(rows[: found[0][0]]), tuple(options), selected, numbered=True)


def _unnumbered(rows: Sequence[str]) -> Menu | None:
    marked = [(at, mark.end()) for at, row in enumerate(rows) if (mark := _SELECTED.match(row))]
    if not marked:
        return None
    selected, column = marked[-1]

    def is_option(at: int) -> bool:
        return 0 <= at < len(rows) and len(rows[at]) - len(rows[at].lstrip()) == column < len(rows[at])

    first = last = selected
    while is_option(first - 1):
        first -= 1
    while is_option(last + 1):
        last += 1
    return Menu(paragraphs(rows[:first]), tuple(row[column:] for row in rows[first : last + 1]), selected - first)
