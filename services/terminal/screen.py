"""A captured pane, and the ruled input box that Claude Code and Codex both draw on it."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

_SGR = re.compile(r"\x1b\[([0-9;:]*)m")
_ESCAPES = re.compile(r"\x1b\[[0-9;:]*m|\x1b\]8;[^\x1b]*\x1b\\|[\x0e\x0f]")
_CODE = re.compile(r"[345]8;(?:5;\d+|2;\d+;\d+;\d+)|[\d:]+")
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


class Style(NamedTuple):
    faint: bool = False
    inverse: bool = False
    background: str = "49"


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
    first, *rest = [style for row in cells(styled)[1:] for char, style in row if not char.isspace()][1:]
    return all(style.faint for style in rest) and (first.faint or (first.inverse and bool(rest)))


def cells(styled: Sequence[str]) -> list[list[tuple[str, Style]]]:
    """Each row's characters. Styles cross rows."""
    style, rows = Style(), []
    for row in styled:
        found: list[tuple[str, Style]] = []
        for index, part in enumerate(_SGR.split(row)):
            if index % 2:
                style = _restyled(style, part)
            else:
                found += ((char, style) for char in _ESCAPES.sub("", part))
        rows.append(found)
    return rows


@lru_cache(maxsize=1024)
def _restyled(style: Style, codes: str) -> Style:
    for code in _CODE.findall(codes or "0"):
        if code == "0":
            style = Style()
        elif re.match(r"4\d|10\d", code):
            style = style._replace(background=code)
        else:
            style = style._replace(
                faint=code == "2" or (style.faint and code != "22"),
                inverse=code == "7" or (style.inverse and code != "27"),
            )
    return style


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


def columns(row: str, count: int) -> str:
    """The part of a row that lies in its first columns."""
    for at, char in enumerate(row):
        count -= (
            0 if unicodedata.category(char) in ("Mn", "Me", "Cf") else 1 + (unicodedata.east_asian_width(char) in "WF")
        )
        if count < 0:
            return row[:at]
    return row


def fingerprint(text: str) -> str:
    """The part of a text that looks the same after a CLI has wrapped and drawn it."""
    # Marks go first as well, since normalising a run of them takes quadratic time.
    return _UNRELIABLE.sub("", unicodedata.normalize("NFKD", _UNRELIABLE.sub("", text)))
