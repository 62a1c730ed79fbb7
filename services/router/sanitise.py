"""The one sanitiser. Whatever its source, text passes through here before it is stored."""

import re
import unicodedata

_LINE_ENDS = re.compile("\r\n?|[\x0b\x0c\x85\u2028\u2029]")
_COLOURS = re.compile(r"\x1b\[[0-9;:]{0,60}m")
# Control bytes, bidi overrides and isolates, and the byte order mark.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ufeff]")
# A line that a reader could take for an envelope: an opening bracket, with no letter before it.
_BRACKETED_LINE = re.compile(r"^[^\w\n\[［]*[\[［].*", re.MULTILINE)
# Claude Code inlines the file named by an `@` that starts a word, also after CJK punctuation.
_FILE_MENTION = re.compile(r"(?<![0-9A-Za-z_\\])(?:(?<!\S)|(?<=[^\x00-\x7f]))@(?=\S)")


def sanitise(text: str, *, from_owner: bool) -> str:
    text = _UNSAFE.sub("", _COLOURS.sub("", _LINE_ENDS.sub("\n", text))).strip()
    text = _BRACKETED_LINE.sub(_quote_envelope, text)
    return text if from_owner else _FILE_MENTION.sub(r"\\@", text)


def _quote_envelope(match: re.Match[str]) -> str:
    line = match[0]
    visible = "".join(filter(lambda char: char.isalnum() or char == ":", unicodedata.normalize("NFKC", line)))
    return f"> {line}" if visible.lower().startswith("via:") and not line.startswith("> ") else line


def preview(text: str) -> str:
    start = " ".join(text[:400].split())
    return start if len(start) <= 80 and len(text) <= 400 else start[:79] + "…"
