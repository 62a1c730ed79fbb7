"""Reading mail, with the standard library's parser."""

import re
from collections.abc import Iterator
from email import message_from_bytes, policy
from email.headerregistry import BaseHeader, HeaderRegistry, UnstructuredHeader
from email.message import EmailMessage
from html.parser import HTMLParser
from typing import Any, cast

from services.sources.google.calls import Json
from services.sources.subscriptions.base import one_line

SUMMARY = ["From", "Reply-To", "Subject", "Message-ID", "References", "In-Reply-To"]
SHOWN = ("From", "Reply-To", "To", "Cc", "Bcc", "Subject", "Date")
# Mail programs write these names and mean the wider character set.
_MEANT = {
    "us-ascii": "utf-8",
    "iso-8859-1": "cp1252",
    "gb2312": "gb18030",
    "ks_c_5601-1987": "cp949",
    "shift_jis": "cp932",
    "iso-8859-8-i": "iso-8859-8",
    "windows-874": "cp874",
}
_BLOCKS = {"p", "div", "br", "tr", "li", "ul", "ol", "table", "blockquote", "pre", "hr", *(f"h{n}" for n in "123456")}
_UNSEEN = ("script", "style", "title")
# Tags that add nothing to what `text_of_html` gives.
_PLAIN_TAG = re.compile(
    rf"</?(?:{'|'.join(_BLOCKS)}|a|b|i|u|em|strong|code|td|th|thead|tbody|html|body) ?/?>"
    r'|<a href="[^"<>]*">|<div dir="(?:ltr|rtl|auto)">',
    re.IGNORECASE,
)


class _Headers(HeaderRegistry):
    def __call__(self, name: str, value: str) -> BaseHeader:
        try:
            return super().__call__(name, value)
        except (UnicodeError, IndexError):  # Half a surrogate pair in an encoded word, or a parameter like `a*`.
            return super().__call__(name, value.replace("=?", "= ?").replace("*", ""))


# The parsers for addresses, dates and ids raise on malformed ones, which strangers can send.
_HEADERS = _Headers()
for _name in (*SHOWN, "Message-ID", "Sender", "Resent-To", "Resent-Cc", "Resent-Bcc"):
    _HEADERS.map_to_type(_name, cast(Any, UnstructuredHeader))
_POLICY = policy.default.clone(header_factory=_HEADERS)


def parse(raw: bytes) -> EmailMessage:
    return message_from_bytes(raw, policy=_POLICY)


def header_of(mail: Json, name: str) -> str:
    """From the API's own list of a message's headers."""
    headers = mail.get("payload", {}).get("headers", ())
    return next((str(each["value"]) for each in headers if each["name"].lower() == name.lower()), "")


def decoded(value: str) -> str:
    return str(_HEADERS("Subject", one_line(value, 8000)))


def headers_of(message: EmailMessage, names: tuple[str, ...] = SHOWN) -> dict[str, str]:
    values = {name: ", ".join(map(str, message.get_all(name, ()))) for name in names}
    return {name: one_line(value, len(value)) for name, value in values.items() if value}


class _Text(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.pieces: list[str] = []
        self._link, self._unseen, self._preformatted = "", False, False

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        given = dict(attrs)
        self._unseen |= tag in _UNSEEN
        self._preformatted |= tag == "pre"
        if tag == "a":
            self._end_link()
            self._link = given.get("href") or ""
        elif tag == "img" and not (source := given.get("src") or "").startswith("data:"):
            self.pieces.append(f"[image {given.get('alt') or ''} <{source}>]")
        elif tag == "img":
            self.pieces.append("[embedded image]")
        self.pieces.append({"li": "\n- ", "td": " ", "th": " "}.get(tag, "\n" * (tag in _BLOCKS)))

    def handle_endtag(self, tag: str) -> None:
        self._unseen &= tag not in _UNSEEN
        self._preformatted &= tag != "pre"
        if tag == "a":
            self._end_link()
        self.pieces.append("\n" * (tag in _BLOCKS and tag not in ("br", "li", "tr")))

    def handle_data(self, data: str) -> None:
        if not self._unseen:
            self.pieces.append(data if self._preformatted else re.sub(r"\s+", " ", data))

    def close(self) -> None:
        super().close()
        self._end_link()

    def _end_link(self) -> None:
        if self._link and self.pieces[-1].strip() != self._link:
            self.pieces.append(f" <{self._link}>")
        self._link = ""


def text_of_html(html: str) -> str:
    """With the address of each link and image, which its words could hide."""
    reader = _Text()
    reader.feed(html.replace("<![", "<! ["))  # The parser raises on a marked section that it does not know.
    reader.close()
    return re.sub(r"\n{3,}", "\n\n", "\n".join(line.strip() for line in "".join(reader.pieces).split("\n"))).strip()


def _content(part: EmailMessage) -> bytes:
    return cast(bytes | None, part.get_payload(decode=True)) or b""


def _is_attached(part: EmailMessage) -> bool:
    is_text = part.get_content_type() in ("text/plain", "text/html")
    return part.is_attachment() or not (part.is_multipart() or (is_text and not part.get_filename()))


def _parts(part: EmailMessage) -> list[EmailMessage]:
    return cast(list[EmailMessage], part.get_payload()) if part.is_multipart() else []


def body_of(part: EmailMessage, every_version: bool = False) -> str:
    """Of alternatives, the first that has words. For an approval, each one that differs."""
    if _is_attached(part):
        return ""
    if part.is_multipart():
        texts = [text for each in _parts(part) if (text := body_of(each, every_version))]
        if part.get_content_type() == "message/rfc822":
            headers = [f"{name}: {value}" for each in _parts(part) for name, value in headers_of(each).items()]
            return "\n".join(["--- Enclosed message ---", *headers, "", *texts])
        if part.get_content_subtype() == "alternative":
            versions = [*{" ".join(text.split()): text for text in texts}.values()]
            return "\n\n--- Other mail programs show ---\n".join(versions if every_version else texts[:1])
        return "\n\n".join(texts)
    text = _text(part)
    return text_of_html(text) if part.get_content_subtype() == "html" else text.strip("\n").rstrip()


def telling_html(message: EmailMessage) -> str:
    """The source of each HTML part whose text leaves something out, such as a comment, a style or an attribute."""
    parts = [part for part in message.walk() if part.get_content_type() == "text/html" and not _is_attached(part)]
    return "\n\n".join(html.strip() for html in map(_text, parts) if "<" in _PLAIN_TAG.sub("", html))


def _text(part: EmailMessage) -> str:
    charset = part.get_content_charset("utf-8")
    try:
        text = _content(part).decode(_MEANT.get(charset, charset), "replace")
    except (LookupError, ValueError):
        text = _content(part).decode(errors="replace")
    return text.encode(errors="replace").decode().replace("\r\n", "\n").replace("\0", "\ufffd")


def attachments_of(part: EmailMessage) -> Iterator[str]:
    if _is_attached(part):
        size = len(part.as_bytes() if part.is_multipart() else _content(part))
        yield f"{one_line(part.get_filename() or 'unnamed', 300)} ({part.get_content_type()}, {size:,} bytes)"
    else:
        for each in _parts(part):
            yield from attachments_of(each)
