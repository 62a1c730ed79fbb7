"""Reading a Markdown checklist line by line. People indent more freely than CommonMark allows."""

import json
import re
import unicodedata
from collections import Counter
from dataclasses import dataclass, field
from datetime import date

from services.ledger.work import dates
from shared.contracts.task_board import MAX_LABEL, MAX_NOTES, MAX_TITLE, DateOrder, Skipped
from shared.errors import Invalid, TooLarge

MAX_LINES = 50_000
_STATUSES = {
    "": "todo",
    "x": "done",
    "✓": "done",
    "✔": "done",
    "~": "doing",
    "/": "doing",
    "!": "blocked",
    "-": "dropped",
}
_ITEM = re.compile(r"(?:(?:[-*+•–—]|\d{1,9}[.)]) ?)?\[ ?(?P<mark>[^\] ]?) ?\](?![(\[]\S*[)\]])(?P<title>.*)")
_HEADING = re.compile(r"(?P<level>#{1,6})(?!#)(?: |$|(?<=##)|(?=[A-Z]))(?P<text>.*)")
_UNDERLINE = re.compile(r"={3,}|-{3,}")
_PROPERTY = re.compile(r"[\w-]+:( |$)")
_FENCE = re.compile(r"`{3,}+(?!.*`)|~{3,}")


@dataclass
class Entry:
    title: str
    status: str
    due: date | None
    headings: list[str]
    """Outermost first."""
    place: str
    """The same whenever this entry of this list is read, whatever is ticked or added around it."""
    indent: int
    notes: list[str] = field(default_factory=list)
    notes_length: int = -1
    skipped: bool = True


def folded(text: str) -> str:
    return unicodedata.normalize("NFC", " ".join(text.split())).casefold()


def _front_matter(lines: list[str]) -> int:
    """How many lines it takes."""
    if len(lines) < 3 or lines[0].rstrip() != "---" or not _PROPERTY.match(lines[1]):
        return 0
    return next((number for number, line in enumerate(lines[1:], 2) if line.rstrip() == "---"), 0)


class Checklist:
    def __init__(self, markdown: str, today: date, order: DateOrder | None = None) -> None:
        self.entries: list[Entry] = []
        self.skipped: list[Skipped] = []
        self._today, self._order = today, order
        self._headings: dict[int, str] = {}
        self._open: list[Entry] = []
        self._places = Counter[str]()
        self._block_ends: str | None = None
        self._lines = re.split(r"\r{0,2}\n|\r", markdown.replace("\ufeff", "").replace("\u200b", ""))
        if len(self._lines) > MAX_LINES:
            raise TooLarge(f"That list has more than {MAX_LINES:,} lines; import it in parts.")
        self._underline, self._front_matter = 0, _front_matter(self._lines)
        for number, line in enumerate(self._lines, 1):
            try:
                if line.strip() and number != self._underline:
                    self._read(number, line)
            except Invalid as problem:
                self.skipped.append(Skipped(line=number, text=line.strip()[:200], reason=str(problem)))

    def _read(self, number: int, line: str) -> None:
        text, wide = " ".join(line.split()), line.expandtabs(4)
        indent = len(wide) - len(wide.lstrip())
        if number <= self._front_matter:
            raise Invalid("It is front matter.")
        if self._is_quoted(text):
            return self._note(line, indent, "It is code or a comment.")
        while self._open and self._open[-1].indent >= indent:
            self._open.pop()
        if item := _ITEM.fullmatch(text):
            return self._add(item["mark"].lower(), item["title"].strip(), indent)
        below = self._lines[number].strip() if number < len(self._lines) else ""
        if not self._open and (heading := _HEADING.fullmatch(text)):
            return self._head(len(heading["level"]), heading["text"])
        if not self._open and text[0] not in "-*+=|>" and _UNDERLINE.fullmatch(below):
            self._underline = number + 1
            return self._head(1 if below[0] == "=" else 2, text)
        return self._note(line, indent, "It is not a checkbox item, nor indented under one.")

    def _is_quoted(self, text: str) -> bool:
        """Whether it is in a code block or a comment, where a checkbox is only an example."""
        if ending := self._block_ends:
            if text.startswith(ending) or (ending == "-->" and ending in text):
                self._block_ends = None
            return True
        if fence := _FENCE.match(text):
            self._block_ends = fence[0]
        elif text.startswith("<!--") and "-->" not in text:
            self._block_ends = "-->"
        return bool(self._block_ends)

    def _head(self, level: int, text: str) -> None:
        self._headings = {each: kept for each, kept in self._headings.items() if each < level}
        bare = text.rstrip("#")
        self._headings[level] = (bare if bare.endswith(" ") else text).strip(" *_`:")[:MAX_LABEL]

    def _add(self, mark: str, title: str, indent: int) -> None:
        """One that is skipped still takes its place, so that mending it moves no other."""
        (title, due), headings = dates.split_off(title), [*self._headings.values()]
        place = json.dumps([*map(folded, (*headings, self._open[-1].title if self._open else "", title))])
        self._places[place] += 1
        entry = Entry(title[:MAX_TITLE], "todo", None, headings, f"{place}{self._places[place]}", indent)
        self._open.append(entry)
        if mark not in _STATUSES:
            raise Invalid(f"[{mark}] is not a status; use [ ], [x], [~], [!] or [-].")
        if not 0 < len(title) <= MAX_TITLE:
            raise Invalid(f"A title has 1 to {MAX_TITLE} characters; put the rest on an indented line.")
        entry.due = dates.read(due, self._today, self._order) if due else None
        entry.status, entry.skipped = _STATUSES[mark], False
        self.entries.append(entry)

    def _note(self, line: str, indent: int, otherwise: str) -> None:
        if not (entry := next((each for each in reversed(self._open) if each.indent < indent), None)):
            raise Invalid(otherwise)
        if entry.skipped:
            raise Invalid("It is a note of an item that was skipped.")
        if entry.notes_length + len(note := line.strip().replace("\xa0", " ")) + 1 > MAX_NOTES:
            raise Invalid(f"An item's notes hold {MAX_NOTES:,} characters.")
        entry.notes.append(note)
        entry.notes_length += len(note) + 1
