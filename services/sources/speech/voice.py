"""Recordings into words, and words into a recording.

Each raises a `Problem` whose text is fit to show the person: `Conflict` when nothing is set up,
`Invalid` or `TooLarge` for a bad recording, and `TryLater` when another try may work.
"""

import shutil
from importlib.util import find_spec

from services.sources.context import Sources
from services.sources.speech import endpoint, local
from services.sources.speech.heard import Heard
from shared.errors import Conflict, TooLarge

MAX_AUDIO_BYTES = 25 * 1024 * 1024
MAX_SPOKEN_CHARACTERS = 4096
HOW_TO_SET_UP = "install Backline with its `speech` extra, or set speech.api_url"


def can_transcribe(sources: Sources) -> bool:
    return bool(sources.settings.speech_api_url or (sources.settings.speech_model and find_spec("faster_whisper")))


def can_speak(sources: Sources) -> bool:
    return bool(sources.settings.speech_api_url or (shutil.which("espeak-ng") and find_spec("av")))


async def transcribe(sources: Sources, audio: bytes) -> Heard:
    """M4A, OGG/Opus, WAV or MP3. Silence gives an empty text. It can take minutes."""
    await sources.need_settings()
    if not can_transcribe(sources):
        raise Conflict(f"Speech is not set up; {HOW_TO_SET_UP}.")
    if len(audio) > MAX_AUDIO_BYTES:
        raise TooLarge("A recording holds 25 MiB at most; send a shorter one.")
    way = endpoint.transcribe if sources.settings.speech_api_url else local.transcribe
    return await way(sources, audio)


async def speak(sources: Sources, text: str) -> bytes:
    """As OGG/Opus."""
    await sources.need_settings()
    if not can_speak(sources):
        raise Conflict("No voice is set up; install espeak-ng and Backline's `speech` extra, or set speech.api_url.")
    if len(text) > MAX_SPOKEN_CHARACTERS:
        raise TooLarge(f"A spoken text holds {MAX_SPOKEN_CHARACTERS} characters at most; shorten it.")
    way = endpoint.speak if sources.settings.speech_api_url else local.speak
    return await way(sources, text)
