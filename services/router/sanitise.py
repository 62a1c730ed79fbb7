"""The one sanitiser. Whatever its source, text passes through here before it is stored."""

import re
import unicodedata

_LINE_ENDS = re.compile("\r\n?|[\x0b\x0c\x85\u2028\u2029]")
_COLOURS = re.compile(r"\x1b\[[0-9;:]{0,60}m")
# Control bytes, bidi overrides and isolates, and the byte order mark.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ufeff]")
_BLANK_LETTERS = "\u115f\u1160\u3164\uffa0"  # Hangul fillers count as letters, and show nothing.
# A line that a reader could take for an envelope: an opening bracket, with no letter before it.
_BRACKETED_LINE = re.compile(rf"^(?:[^\w\n\[［]|[_{_BLANK_LETTERS}])*+[\[［].*[:：].*", re.MULTILINE)
_NOT_READ = re.compile(rf"[^\w:：]+|[_{_BLANK_LETTERS}]+")
# The second form is for lookalike letters from other scripts.
_ENVELOPE = re.compile(r"via:|(?!\w{3}(?<=[ -~]{3}))\w{3}:\w*(from|id):")
# Claude Code inlines the file named by an `@` that starts a word, also after CJK punctuation.
_FILE_MENTION = re.compile(r"(?:(?<!\S)|(?<=[^\x00-\x7f]))@(?!@?(?:\s|$))")


def without_controls(text: str) -> str:
    return _UNSAFE.sub("", _COLOURS.sub("", _LINE_ENDS.sub("\n", text)))


def sanitise(text: str, *, from_owner: bool) -> str:
    text = _BRACKETED_LINE.sub(_quote_envelope, without_controls(text).strip())
    return text if from_owner else _FILE_MENTION.sub(r"\\@", text)


def _quote_envelope(match: re.Match[str]) -> str:
    line = match[0]
    read = unicodedata.normalize("NFKC", _NOT_READ.sub("", line)[:80]).lower()
    return f"> {line}" if _ENVELOPE.match(read) and not line.startswith("> ") else line


def preview(text: str) -> str:
    start = " ".join(text[:400].split())
    return start if len(start) <= 80 and len(text) <= 400 else start[:79] + "…"


def label(words: str) -> str:
    """Fit for an envelope, whoever chose the names in it."""
    return " ".join(re.sub(r"[^\w :./#+-]|(?<=\bid):", "_", words[:150]).split())
