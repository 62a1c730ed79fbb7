"""A captured pane, and the ruled input box that Claude Code and Codex both draw on it."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

_SGR = re.compile(r"\x1b\[([0-9;:]*)m")
_ESCAPES = re.compile(r"\x1b\[[0-9;:]*m|\x1b\]8;[^\x1b]*\x1b\\|[\x0e\x0f]")
_COLOUR = re.compile(r"\b[345]8;(?:5;\d+|2;\d+;\d+;\d+)")
# Spaces, marks, symbols and rare scripts are wrapped, changed or dropped on their way to the screen.
_UNRELIABLE = re.compile(r"[^!-~\w]|[\U00010000-\U0010ffff]")


@dataclass(frozen=True)
class Screen:
    styled: tuple[str, ...]
    cursor_x: int
    cursor_y: int
    cursor_visible: bool
    title: str

    @cached_property
    def rows(self) -> list[str]:
        return [row.rstrip() for row in _ESCAPES.sub("", "\n".join(self.styled)).split("\n")]


@dataclass(frozen=True)
class Box:
    """`text` is what was typed or pasted: a hint or a suggestion is not text."""

    text: str
    empty: bool
    height: int = 1
    on_new_line: bool = False


@dataclass(frozen=True)
class Layout:
    above: Sequence[str]
    box: Box
    below: Sequence[str]


def find_box(screen: Screen, prompt: str) -> Layout | None:
    """The cursor must be between two rules: past prompts, menus and quoted screens use the same signs."""
    rows, y = screen.rows, screen.cursor_y
    rules = [number for number, row in enumerate(rows) if row.startswith("──") and row.endswith("─")]
    # A tall box can push its first rule off the screen.
    top = max((number for number in rules if number < y), default=-1)
    bottom = min((number for number in rules if number > y), default=None)
    if bottom is None or y in rules:
        return None
    inside = rows[top + 1 : bottom]
    # `!` replaces the prompt sign while a person writes a shell command.
    if inside[0][:1] not in (prompt, "!", " ", "") or any(row[:2].strip() for row in inside[1:]):
        return None
    at_prompt = inside[0].startswith(prompt)
    if not at_prompt and not inside[0].startswith("!") and len(inside) < 3:
        return None  # Only a box that has scrolled may lack its sign.
    at_start = at_prompt and top >= 0 and (screen.cursor_x, y) == (2, top + 1)
    text = "\n".join(inside).removeprefix(prompt).strip()
    empty = at_start and (_is_hint(screen.styled[top:bottom]) if text else len(inside) == 1)
    box = Box("" if empty else text, empty, len(inside), on_new_line=y > top + 1 and not rows[y].strip())
    return Layout(rows[: max(top, 0)], box, rows[bottom + 1 :])


def _is_hint(styled: Sequence[str]) -> bool:
    """Faint throughout, except that the first letter may be drawn inverse, as the cursor."""
    first, *rest = [(faint, inverse) for char, faint, inverse in _cells(styled) if not char.isspace()][1:]
    return all(faint for faint, _ in rest) and (first[0] or (first[1] and bool(rest)))


def _cells(styled: Sequence[str]) -> Iterator[tuple[str, bool, bool]]:
    """Each character after the first row, with whether it is faint and inverse. Styles cross rows."""
    faint = inverse = False
    for number, row in enumerate(styled):
        for index, part in enumerate(_SGR.split(row)):
            if index % 2:
                for code in _COLOUR.sub("x", part).split(";"):
                    faint = code == "2" or (faint and code not in ("", "0", "22"))
                    inverse = code == "7" or (inverse and code not in ("", "0", "27"))
            elif number:
                yield from ((char, faint, inverse) for char in _ESCAPES.sub("", part))


def last_entry(rows: Sequence[str], starts: re.Pattern[str]) -> str:
    """The last entry of a transcript, joined into one line. `starts` matches an entry's first row."""
    for number in range(len(rows) - 1, -1, -1):
        if starts.match(rows[number]):
            entry = [rows[number]]
            for row in rows[number + 1 :]:
                if not row or row.startswith(" " * 8):
                    break
                entry.append(row)
            return " ".join(" ".join(entry).split())
    return ""


def last_text(rows: Sequence[str], count: int) -> list[str]:
    return [row.strip() for row in rows if row.strip()][-count:]


def fingerprint(text: str) -> str:
    """The part of a text that looks the same after a CLI has wrapped and drawn it."""
    # Marks go first as well, since normalising a run of them takes quadratic time.
    return _UNRELIABLE.sub("", unicodedata.normalize("NFKD", _UNRELIABLE.sub("", text)))
