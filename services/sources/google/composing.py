"""Writing a mail, and describing one from its very bytes."""

import mimetypes
import re
from collections.abc import Iterable
from email import policy
from email.headerregistry import Address
from email.message import EmailMessage
from email.utils import formataddr, formatdate, getaddresses
from html import escape
from pathlib import PurePosixPath

from services.sources.google import letters
from services.sources.google.calls import Json
from services.sources.subscriptions.base import one_line
from shared.contracts.google import Compose
from shared.errors import Invalid, TooLarge
from shared.secrets import new_token

SHOWN_CHARACTERS = 20_000
MESSAGE_ID = re.compile(r"<[!-;=?-~]{1,900}>")
_ADDRESS = re.compile(r"([\w.!#$%&'*+/=?^`{|}~-]+)@([^\s@]+\.[^\s@]+)")
_POLICY = policy.SMTP.clone(cte_type="7bit")


def addresses(field: str, given: Iterable[str]) -> list[Address]:
    found = []
    for text in filter(None, (each.strip(" ,;") for each in given)):
        for name, address in getaddresses([re.sub(r'("[^"]*")|;', lambda part: part[1] or ",", text)]):
            parts = _ADDRESS.fullmatch(address)
            try:
                if not (parts and parts[1].isascii()) or "=?" in address:
                    raise ValueError
                # Decoded until nothing is left to decode: the library would do it later, line breaks and all.
                name = one_line(letters.decoded(name), 150).replace("=?", "= ?")
                found.append(Address(name, parts[1], parts[2].encode("idna").decode()))
            except ValueError:
                raise Invalid(
                    f"`{field}` has something that is not an address; write each like ann@example.com, or "
                    '"Lee, Ann" <ann@example.com>, with commas between them.'
                ) from None
    return found


def with_message_id(raw: bytes, account: str) -> tuple[bytes, str]:
    """A send whose answer is lost is looked up by it."""
    if found := MESSAGE_ID.search(str(letters.parse(raw).get("Message-ID", ""))):
        return raw, found[0]
    message_id = f"<{new_token('')}@{account.partition('@')[2]}>"
    return f"Message-ID: {message_id}\r\n".encode() + raw, message_id


def compose(request: Compose, account: str, signature: str, original: Json | None, files: dict[str, bytes]) -> bytes:
    message, to, subject = EmailMessage(_POLICY), request.to, request.subject
    if subject and re.search("[\r\n]", letters.decoded(subject)):
        raise Invalid("`subject`: a line break cannot stand here, even an encoded one; give one line.")
    if original:
        to = to or [one_line(letters.header_of(original, "Reply-To") or letters.header_of(original, "From"))]
        was = subject_of(original)
        subject = subject or (was if re.match(r"re\s*:", was, re.IGNORECASE) else f"Re: {was}")
    message["From"] = account
    recipients = _recipients("to", to) + _recipients("cc", request.cc) + _recipients("bcc", request.bcc)
    message["Subject"] = one_line(letters.decoded(subject or "")).replace("=?", "= ?")
    message["Date"] = formatdate(usegmt=True)
    body = request.body or ""
    if request.html:
        body += "<br><br>" + escape(signature).replace("\n", "<br>") if signature else ""
        message.set_content(letters.text_of_html(body))
        message.add_alternative(body, subtype="html")
    else:
        message.set_content(f"{body.rstrip()}\n\n{signature}" if signature else body)
    for path, data in files.items():
        kind, packed = mimetypes.guess_type(name := one_line(PurePosixPath(path).name).replace("=?", "=_"))
        if packed or not kind or kind.startswith(("message/", "multipart/")):  # Those two may not be in base64.
            kind = "application/octet-stream"
        message.add_attachment(data, *kind.split("/"), filename=name)
    return _threading(original) + recipients + message.as_bytes()


def _recipients(field: str, given: list[str] | None) -> bytes:
    """One to a line. Where the library folds a list, older Pythons encode a comma or drop a name's quotes."""
    lines = ",\r\n ".join(formataddr((each.display_name, each.addr_spec)) for each in addresses(field, given or ()))
    return f"{field.title()}: {lines}\r\n".encode() if lines else b""


def subject_of(original: Json) -> str:
    return one_line(letters.decoded(letters.header_of(original, "Subject")))


def _threading(original: Json | None) -> bytes:
    """Written by hand: the library would encode an id that is longer than a line, and so break the thread."""
    if not (original and (own := MESSAGE_ID.findall(letters.header_of(original, "Message-ID")))):
        return b""
    earlier = MESSAGE_ID.findall(
        letters.header_of(original, "References") or letters.header_of(original, "In-Reply-To")
    )
    references = "\r\n ".join([*earlier[:1], *earlier[1:][-20:], own[0]])
    return f"In-Reply-To: {own[0]}\r\nReferences: {references}\r\n".encode()


def review(raw: bytes, account: str, original: Json | None) -> tuple[str, str]:
    """A title, and everything that the person approves."""
    message = letters.parse(raw)
    headers = letters.headers_of(message, ("From", "Reply-To", "To", "Cc", "Bcc", "Subject"))
    if not headers.keys() & {"To", "Cc", "Bcc"}:
        raise Invalid("The mail has no recipient; give `to`, or `reply_to`.")
    if len(body := letters.body_of(message, every_version=True)) > SHOWN_CHARACTERS:
        raise TooLarge("An approval shows a body of up to 20,000 characters; shorten it, or attach it as a file.")
    if len(source := letters.telling_html(message)) > SHOWN_CHARACTERS:
        raise TooLarge("An approval shows up to 20,000 characters of HTML source; use plainer HTML, or attach it.")
    if original:
        sender = one_line(letters.decoded(letters.header_of(original, "From")), 200)
        headers["In reply to"] = f"«{subject_of(original)}» from {sender}"
    elif answered := letters.headers_of(message, ("In-Reply-To",)):
        headers["In reply to"] = answered["In-Reply-To"]
    if attached := ", ".join(letters.attachments_of(message)):
        headers["Attachments"] = attached
    is_html = message.get_body(("html",)) is not None
    facts = {"Account": account, **headers, "Format": "HTML" if is_html else "plain text"}
    lines = [*(f"{name}: {value}" for name, value in facts.items()), "", body, *["", "(sent as HTML)"] * is_html]
    lines += ["", "--- Its HTML, which holds more than that text ---", source] * bool(source)
    return f"The mail «{one_line(headers.get('Subject', ''), 100)}»", "\n".join(lines)
