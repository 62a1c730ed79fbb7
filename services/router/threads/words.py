"""Which words of a text are mentions, and how well a word that is being typed matches a name."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass

from services.router.naming import name_key

_CODE = r"(?P<fence>```|~~~)(?s:.*?)(?:(?P=fence)|\Z)|``.*?``|`[^`\n]*`|(?:\A|(?<=\n\n))(?:(?: {4}|\t).*\n?)++"
# Not within a word, an address, a path or an operator; and not the start of a path, or of a name on another machine.
_MENTION = r"(?<![\w@>%#/\\=&.$<+-])(?P<sigil>[@>%#])(?P<name>[^\W_](?:[.-]*+\w)*+)(?![@/(=]|:\w)"
_WORDS = re.compile(f"{_CODE}|{_MENTION}")


@dataclass(frozen=True)
class Word:
    sigil: str
    name: str
    start: int
    end: int


def mentions_in(text: str) -> Iterator[Word]:
    """Its places are in the composed form of the text."""
    for found in _WORDS.finditer(unicodedata.normalize("NFC", text)):
        if found["sigil"] and not (found["sigil"] == "#" and found["name"].isdigit()):
            yield Word(found["sigil"], name_key(found["name"]), *found.span())


def closeness(query: str, name: str, title: str, summary: str) -> int | None:
    """Lower is better, and None is no match."""
    query, name, letters = name_key(query), name_key(name), iter(name_key(name))
    tests = (
        name == query,
        name.startswith(query),
        f"-{query}" in name,
        query in name or query in name_key(title),
        all(letter in letters for letter in query),
        len(query) >= 3 and query in name_key(summary),
    )
    return tests.index(True) if any(tests) else None
