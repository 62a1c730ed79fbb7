"""What is pasted, and how it is recognised afterwards."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from services.terminal.screen import Box, fingerprint

STAMP_AFTER_SECONDS = 120
# A box this tall may have scrolled, and shows only the end of its text.
SCROLLING_ROWS = 3
# No runtime shows a longer paste in full.
SHOWN_CHARACTERS = 20_000

_ENVELOPE = re.compile(r"\s*\[via:[^\]\n]{0,200} id:([0-9a-z]+)\]")


def compose(envelope: str, text: str, age: float) -> str:
    minutes = int(age // 60)
    waited = f"{minutes // 60} h" if minutes >= 120 else f"{minutes} min"
    stamp = f" (queued {waited} ago)" if age >= STAMP_AFTER_SECONDS else ""
    # Without the last space, a final `@word`, `$word`, `:emoji` or backslash would take the Enter.
    return f"{envelope}{stamp} {text} "


def opening_id(prompt: str) -> str | None:
    """The id in the envelope that a prompt opens with. One quoted later on proves nothing."""
    return envelope[1] if (envelope := _ENVELOPE.match(prompt)) else None


@dataclass(frozen=True)
class Pasted:
    text: str
    is_placeholder: Callable[[str, str], bool]

    @cached_property
    def _print(self) -> str:
        return fingerprint(self.text[-SHOWN_CHARACTERS:])

    def in_box(self, box: Box) -> Literal["exact", "all", "end", "part", "mixed"]:
        """`all`: as far as can be seen. `end`: only its end shows. `part`: nothing foreign, but not all of it."""
        words = box.text.split()
        if len(self.text) < SHOWN_CHARACTERS and "".join(words) == "".join(self.text.split()):
            return "exact"
        if self.is_placeholder(" ".join(words), self.text):
            return "all"
        shown = fingerprint(box.text)
        if shown == self._print:
            return "all"
        if shown and box.height >= SCROLLING_ROWS and self._print.endswith(shown):
            return "end"
        return "part" if shown in self._print else "mixed"
