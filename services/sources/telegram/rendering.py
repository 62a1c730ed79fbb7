"""Markdown as Telegram's HTML, in parts that fit. Text is split first and escaped last, so every part is whole."""

import html
import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import groupby
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

MAX_UNITS = 4096
MAX_TAGS = 100  # Telegram ignores the entities past these, and a link would lose its address.
# Each part leaves room for a heading, and for an ask's result. Before parsing, a message may have 32,768 bytes.
PART_UNITS, PART_BYTES, PART_TAGS = 3700, 30_000, 90
MAX_HEADING, MAX_ADDRESS = 120, 2000
MAX_NESTING = 40
# Past these, a text is shown as it is: it would hold up the database's thread, or fill a chat with tiny parts.
MAX_EFFORT, MAX_STYLED = 10_000, 15 * PART_TAGS

_UNSEEN = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_LINK = re.compile(r"https?://[\w-]+(\.[\w-]+)+(:\d+)?([/?#]\S*)?", re.ASCII)
# Outside code, Telegram makes a `/command` something to tap, and notifies whoever has an `@name`.
_LIVE = re.compile(r"((?<![\w/<>])/[A-Za-z0-9_]{1,64}(?:@\w+)?(?![\w/<>])|(?<!\w)@[A-Za-z0-9_]{3,32}(?!\w))")
_STYLES = {"strong": "b", "em": "i", "s": "s"}
_JOINER = "\u200d"


class Run(NamedTuple):
    text: str
    tags: tuple[str, ...] = ()
    """The outermost first, each with its attributes."""


def units(text: str) -> int:
    return len(text.encode("utf-16-le")) // 2


def visible(text: str) -> str:
    """A control or an override could make a command that is to be approved read as another."""
    return _UNSEEN.sub("\ufffd", text.replace("\r\n", "\n"))


def plain(text: str) -> list[Run]:
    return [Run(visible(text))]


def preformatted(text: str) -> list[Run]:
    return [Run(visible(text), ("pre",))]


def with_code(text: str) -> list[Run]:
    return [Run(piece, ("code",) * (at % 2)) for at, piece in enumerate(re.split("`([^`\n]+)`", visible(text)))]


def inert(runs: Sequence[Run]) -> list[Run]:
    """For words that are not the hub's own."""
    made = []
    for run in runs:
        safe = any(tag.split()[0] in ("pre", "code", "a") for tag in run.tags)
        pieces = [run.text] if safe else _LIVE.split(run.text)
        made += [Run(piece, _as_code(run.tags) if at % 2 else run.tags) for at, piece in enumerate(pieces)]
    return made


def quoted(text: str) -> list[Run]:
    runs = inert(plain(text))
    return runs if len(runs) <= MAX_STYLED else preformatted(text)


def _as_code(tags: Sequence[str]) -> tuple[str, ...]:
    """Code can be inside no style."""
    return (*(tag for tag in tags if tag == "blockquote"), "code")


def without_markup(part: str) -> str:
    return html.unescape(re.sub("<[^>]*>", "", re.sub(r'<a href="([^"]*)">(.*?)</a>', r"\2 (\1)", part)))


@cache
def parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    # A reference's definition would vanish, and an image cannot be shown in text.
    options = {"html": False, "maxNesting": MAX_NESTING}
    return MarkdownIt("commonmark", options).enable(["table", "strikethrough"]).disable(["reference", "image"])


def markdown(text: str) -> list[Run]:
    if _effort(text := visible(text)) > MAX_EFFORT:
        return quoted(text)
    tokens = parser().parse(text)
    if any(token.level >= MAX_NESTING - 1 for token in tokens):  # The parser drops what lies deeper.
        return quoted(text)
    runs = inert(list(_blocks(tokens, text.split("\n"))))
    usable = any(run.text.strip() for run in runs) and sum(len(run.tags) for run in runs) <= MAX_STYLED
    return runs if usable else quoted(text)


def _effort(text: str) -> int:
    """The parser's, roughly. It fills each row of a table out to the widest."""
    blocks = (block.split("\n") for block in text.split("\n\n"))
    cells = sum(len(rows) * max(row.count("|") for row in rows) for rows in blocks)
    return 2 * cells + 3 * (text.count("[") + text.count("\n")) + sum(map(text.count, "*_~`"))


def _blocks(tokens: Sequence["Token"], lines: Sequence[str]) -> Iterator[Run]:
    quotes = lists = 0
    gap, in_table, bold = "", False, False
    for token in tokens:
        kind, around = token.type.removesuffix("_open").removesuffix("_close"), ("blockquote",) * bool(quotes)
        if in_table:
            in_table = token.type != "table_close"
        elif kind == "blockquote":
            quotes += token.nesting
        elif kind.endswith("_list"):
            lists += token.nesting
            gap = gap if lists else "\n\n"
        elif kind == "heading":
            bold = token.nesting > 0
        elif token.type == "list_item_open":
            bullet = f"{token.info}{token.markup}" if token.info else "•"
            yield Run(f"{gap}{'    ' * (lists - 1)}{bullet} ", around)
            gap = ""
        elif token.type == "list_item_close":
            gap = gap or "\n"
        elif kind in ("inline", "fence", "code_block", "table", "hr"):
            yield Run(gap, around)
            yield from _inline(token, around + ("b",) * bold) if kind == "inline" else [_whole_block(token, lines)]
            gap, in_table = "\n" if lists else "\n\n", kind == "table"


def _whole_block(token: "Token", lines: Sequence[str]) -> Run:
    if token.type == "hr":
        return Run("───")
    if token.type == "table_open" and token.map:
        return Run("\n".join(lines[slice(*token.map)]), ("pre",))
    if re.fullmatch(r"[\w+#.-]{1,30}", language := token.info.strip()):
        return Run(token.content.removesuffix("\n"), ("pre", f'code class="language-{language}"'))
    return Run(f"{language}\n" * bool(language) + token.content.removesuffix("\n"), ("pre",))


def _inline(block: "Token", around: tuple[str, ...]) -> Iterator[Run]:
    styles: list[str] = []
    address, linked = "", False
    for token in block.children or ():
        tags = tuple(dict.fromkeys([*around, *styles, *[f'a href="{html.escape(address)}"'] * linked]))
        if token.markup == "__" and token.nesting:  # Far more often `__init__` than bold.
            yield Run("__", tags)
        elif token.tag in _STYLES:
            styles = [*styles, _STYLES[token.tag]] if token.nesting > 0 else styles[:-1]
        elif token.type == "link_open":
            address = str(token.attrs["href"])
            linked = len(address) <= MAX_ADDRESS and bool(_LINK.fullmatch(address))
        elif token.type == "link_close":
            if address and not linked and token.markup != "autolink":  # Such as a file's path.
                yield Run(f" ({parser().normalizeLinkText(address)})", tags)
            linked = False
        elif token.type == "code_inline" and not linked:
            yield Run(token.content, _as_code(around))
        else:
            yield Run("\n" if token.type.endswith("break") else visible(token.content), tags)


def parts(heading: str, runs: Sequence[Run]) -> list[str]:
    pieces = [piece for piece in _split([run for run in runs if run.text]) if any(run.text.strip() for run in piece)]
    title = html.escape(visible(" ".join(heading.split())[:MAX_HEADING]), quote=False)
    if not pieces:
        return [f"<b>{title}</b>"] * bool(title)
    counts = [f" ({number}/{len(pieces)})" * (len(pieces) > 1) for number in range(1, len(pieces) + 1)]
    return [
        f"<b>{title}</b>{count}\n" * bool(title) + _html(piece) for count, piece in zip(counts, pieces, strict=True)
    ]


def _split(runs: list[Run]) -> Iterator[list[Run]]:
    piece: list[Run] = []
    used = size = tags = 0
    left = runs[::-1]
    while left:
        run = left.pop()
        # Escaped, a unit takes five bytes at most.
        markup = sum(2 * len(tag.encode()) + 5 for tag in run.tags)
        room = min(PART_UNITS - used, (PART_BYTES - size - markup) // 5) if tags + len(run.tags) <= PART_TAGS else 0
        cut = _cut(run.text, room, must=not piece)
        piece += [Run(run.text[:cut], run.tags)] * bool(cut)
        if cut == len(run.text):
            used, tags = used + units(run.text), tags + len(run.tags)
            size += markup + len(html.escape(run.text, quote=False).encode())
        else:
            left.append(Run(run.text[cut:], run.tags))
            yield piece
            piece, used, size, tags = [], 0, 0, 0
    yield piece


def _cut(text: str, room: int, must: bool) -> int:
    """How much of the text to take: all, or up to a line's end, or a word's, or a character's as it is drawn."""
    fits = len(text[: max(room, 0)].encode("utf-16-le")[: 2 * room].decode("utf-16-le", "ignore"))
    if fits == len(text):
        return fits
    if not must and room < PART_UNITS // 2:
        return text.rfind("\n", 0, fits) + 1
    for gap in ("\n", " "):
        if (at := text.rfind(gap, fits // 2, fits)) >= 0:
            return at + 1
    return next((at for at in range(fits, max(fits - 30, 0), -1) if not _joins(text[at - 1], text[at])), fits)


def _joins(before: str, after: str) -> bool:
    return _JOINER in (before, after) or unicodedata.category(after) in ("Mn", "Mc", "Me", "Sk")


def _html(runs: Sequence[Run]) -> str:
    written = []
    for tag, group in groupby(runs, lambda run: run.tags[:1]):
        if tag:
            inside = _html([Run(run.text, run.tags[1:]) for run in group])
            written.append(f"<{tag[0]}>{inside}</{tag[0].split()[0]}>")
        else:
            written += [html.escape(run.text, quote=False) for run in group]
    return "".join(written)
