"""Forms become JSON objects. Any other body goes as it came."""

import re
from collections import defaultdict
from collections.abc import AsyncGenerator, Iterable
from urllib.parse import parse_qsl

from pydantic import JsonValue
from python_multipart.multipart import parse_options_header
from starlette.datastructures import Headers
from starlette.formparsers import MultiPartException, MultiPartParser

from shared.errors import Invalid, TooLarge

MAX_BODY_BYTES = 256 * 1024
MAX_FORM_BYTES = 2 * 1024 * 1024
TOO_LARGE = "A webhook holds 256 KiB at most, or 2 MiB for a form with a recording; send less, or a link."
MULTIPART = "multipart/form-data"
RING = "pebble-index-01"

Form = dict[str, JsonValue]

# curl calls any body a form unless it is told otherwise, so the header alone does not decide.
_PAIR = r"[\w.%+*~-][\w.%+*~\[\]-]*=[^\s&]*"
_URL_ENCODED = re.compile(rf"{_PAIR}(?:&{_PAIR})*")


def media_type(headers: Headers) -> str:
    return headers.get("content-type", "").partition(";")[0].strip().lower()


def url_encoded(headers: Headers, text: str) -> Form | None:
    if media_type(headers) == "application/x-www-form-urlencoded" and _URL_ENCODED.fullmatch(text.strip()):
        return _object(parse_qsl(text.strip(), keep_blank_values=True))
    return None


async def multipart(headers: Headers, body: bytes) -> tuple[Form, bytes]:
    """Its fields, and its recording if it has one. No file is passed on."""

    async def whole() -> AsyncGenerator[bytes, None]:
        yield body

    # The parser would drop a last part that was cut off, and say nothing.
    if b"--%b--" % parse_options_header(headers["content-type"])[1].get(b"boundary", b"\0") not in body:
        raise Invalid("The form has no closing boundary; check its Content-Type, and that all of it was sent.")
    try:
        parts = await MultiPartParser(headers, whole(), max_part_size=MAX_FORM_BYTES).parse()
    except (MultiPartException, ValueError, LookupError):
        raise Invalid("The form cannot be read; check its boundary and its parts' headers.") from None
    try:
        pairs = parts.multi_items()
        recording = parts.get("audio")
        audio = b"" if recording is None or isinstance(recording, str) else await recording.read()
    finally:
        await parts.close()
    texts = [(name, part if isinstance(part, str) else f"omitted, {part.size} bytes") for name, part in pairs]
    if sum(len(f"{name}{text}".encode()) for name, text in texts) > MAX_BODY_BYTES:
        raise TooLarge(TOO_LARGE)
    form = _object(texts)
    form["source"] = RING if form.get("client") == "ring" else "form-data"
    if isinstance(moment := form.get("recordedAt"), str) and re.fullmatch("[0-9]{1,18}", moment.strip()):
        form["recordedAt"] = int(moment)
    if re.fullmatch("[0-9]{1,18}", size := headers.get("x-audio-size", "")):
        form["audio"] = f"omitted, {size} bytes"
    return form, audio


def _object(pairs: Iterable[tuple[str, str]]) -> Form:
    """A name that is repeated gets a list."""
    values: defaultdict[str, list[JsonValue]] = defaultdict(list)
    for name, value in pairs:
        values[name].append(value)
    return {name: each if len(each) > 1 else each[0] for name, each in values.items()}
