import re
from typing import Annotated

from pydantic import AfterValidator, Field, StringConstraints
from pydantic_core import PydanticCustomError

from shared.contracts.base import WITHOUT_NUL, Event, SettingsPart


def _address(text: str) -> str:
    if not re.fullmatch(r"(https?://[^\s@?#]+)?", text):
        raise PydanticCustomError("address", "give a URL that starts with https:// or http://, with no `@`, `?` or `#`")
    return text


Line = Annotated[str, StringConstraints(strip_whitespace=True, max_length=1000, pattern=WITHOUT_NUL)]
Address = Annotated[Line, AfterValidator(_address)]
Language = Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True, pattern=r"^([a-zA-Z]{2,3})?$")]


class SpeechSettings(SettingsPart):
    speech_api_url: Address = Field("", description="An OpenAI-compatible endpoint, used in place of the local model.")
    speech_api_model: Line = Field("whisper-1", description="The endpoint's model for transcribing.")
    speech_api_voice_model: Line = Field("tts-1", description="The endpoint's model for speaking.")
    speech_api_voice: Line = Field("alloy", description="The endpoint's voice.")
    speech_model: Line = Field(
        "openai/whisper-base", description="The local Whisper model: a name on Hugging Face, or a folder. Empty: none."
    )
    speech_language: Language = Field("", description="The language spoken, such as `en`. Empty: it is detected.")
    speech_dictionary: Line = Field("", description="Names and terms that transcription should expect.")


class RecordingArrived(Event):
    consumer = "sources"
    id: str
    audio: str
    """Base64."""
    context: str
    """It comes back with the words."""


class Transcribed(Event):
    consumer = "gateway"
    context: str
    text: str = ""
    heard_by: str | None = None
    unsure: list[str] = Field(default_factory=list)
    failure: str | None = None
