"""Speech by an OpenAI-compatible endpoint."""

import asyncio
import json
from importlib import import_module
from typing import Any
from urllib.parse import urlsplit

from services.sources.context import Sources
from services.sources.speech.heard import Heard
from shared import secrets
from shared.errors import Conflict, Invalid, TryLater

TIMEOUT_SECONDS = 120
# The endpoint goes by a file's name, so it must agree with the content: (offset, bytes, extension).
MARKS = ((4, b"ftyp", "m4a"), (0, b"OggS", "ogg"), (0, b"RIFF", "wav"), (0, b"fLaC", "flac"), (0, b"\x1aE", "webm"))


async def transcribe(sources: Sources, audio: bytes) -> Heard:
    settings = sources.settings
    kind = next((kind for offset, mark, kind in MARKS if audio.startswith(mark, offset)), "mp3")
    form = {
        "model": settings.speech_api_model,
        "language": settings.speech_language,
        "prompt": settings.speech_dictionary,
    }
    files = {"file": (f"recording.{kind}", audio)}
    reply = await _post(sources, "transcriptions", data={k: v for k, v in form.items() if v}, files=files)
    try:
        return Heard(json.loads(reply)["text"].strip(), settings.speech_api_model)
    except (ValueError, LookupError, TypeError, AttributeError):
        raise Conflict("The speech endpoint's answer holds no text; check speech.api_url.") from None


async def speak(sources: Sources, text: str) -> bytes:
    model, voice = sources.settings.speech_api_voice_model, sources.settings.speech_api_voice
    body = {"model": model, "voice": voice, "input": text, "response_format": "opus"}
    return await _post(sources, "speech", json=body)


async def _post(sources: Sources, route: str, **content: Any) -> bytes:
    root = sources.settings.speech_api_url.rstrip("/")
    key = secrets.read(sources.config, "SPEECH_API_KEY")
    # Both the import and a client's certificates take long enough to be felt in a delivery.
    httpx = await asyncio.to_thread(import_module, "httpx")
    try:
        async with await asyncio.to_thread(httpx.AsyncClient, timeout=TIMEOUT_SECONDS) as client:
            url = f"{root}{'' if urlsplit(root).path else '/v1'}/audio/{route}"
            reply = await client.post(url, headers={"Authorization": f"Bearer {key}"} if key else {}, **content)
    except httpx.HTTPError as error:
        raise TryLater(f"The speech endpoint did not answer ({type(error).__name__}); check speech.api_url.") from None
    except (httpx.InvalidURL, ValueError):
        raise Conflict("speech.api_url or SPEECH_API_KEY is not well formed; set it again.") from None
    # Its own words are left out, as they may quote the key.
    status = reply.status_code
    if status == 429 or status >= 500:
        raise TryLater(f"The speech endpoint answered {status}; try again later.")
    if status in (401, 403):
        raise Conflict("The speech endpoint refused the key; run `backline secrets set SPEECH_API_KEY`.")
    if status != 200:
        raise Invalid(f"The speech endpoint answered {status}; check the recording and the speech.api_* settings.")
    return bytes(reply.content)
