"""The local child's jobs, on real sound. tests/hub/test_hooks.py has the whole path."""

import asyncio
import io
import json
import wave
from pathlib import Path
from types import SimpleNamespace

import pytest

from services.sources.speech import voice
from shared.contracts.settings import Settings
from shared.errors import Conflict, Invalid, TooLarge
from tests.support.standin_speech import SPOKEN, StandinSpeech

WHISPER = str(Path(__file__).parents[2] / ".tools" / "whisper-tiny")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")

    def run(job, content, **settings):
        settings = Settings.model_validate({f"speech.{key}": value for key, value in settings.items()})
        config = SimpleNamespace(home=home, folder=lambda name: home)
        sources = SimpleNamespace(settings=settings, config=config, need_settings=lambda: asyncio.sleep(0))
        return asyncio.run(job(sources, content))

    return run


def silence(seconds):
    with wave.open(file := io.BytesIO(), "wb") as sound:
        sound.setparams((1, 1, 8000, 0, "NONE", ""))
        sound.writeframes(b"\x80" * 8000 * seconds)
    return file.getvalue()


def test_what_is_spoken_is_heard(run):
    ogg = run(voice.speak, "Please remind me to buy some milk and call the doctor tomorrow morning.")
    assert ogg.startswith(b"OggS") and b"OpusHead" in ogg[:100]
    assert "tomorrow morning" in run(voice.transcribe, ogg, model=WHISPER, language="EN").text


def test_an_mp3_with_tags_is_heard(run):
    import av

    ogg, mp3 = run(voice.speak, "Please remind me to call the doctor tomorrow morning."), io.BytesIO()
    with av.open(io.BytesIO(ogg), "r") as source, av.open(mp3, "w", "mp3", {"write_id3v1": "1"}) as target:
        target.metadata["title"] = "A note"
        stream = target.add_stream("libmp3lame", rate=48_000, layout="mono")
        for frame in [*source.decode(audio=0), None]:
            target.mux(stream.encode(frame))
    assert mp3.getvalue().startswith(b"ID3") and mp3.getvalue()[-128:].startswith(b"TAG")
    assert "tomorrow morning" in run(voice.transcribe, mp3.getvalue(), model=WHISPER, language="en").text


def test_silence_has_no_words(run):
    assert run(voice.transcribe, silence(2), model=WHISPER).text == ""


def test_what_cannot_be_transcribed_is_named(run, tmp_path):
    (tmp_path / "quiet.wav").write_bytes(silence(1))
    with pytest.raises(Invalid, match="cannot be read"):
        run(voice.transcribe, f"ffconcat version 1.0\nfile {tmp_path}/quiet.wav\n".encode(), model=WHISPER)
    with pytest.raises(TooLarge, match="20 minutes"):
        run(voice.transcribe, silence(21 * 60), model=WHISPER)
    (tmp_path / "config.json").write_text(json.dumps({}))
    with pytest.raises(Conflict, match="cannot be loaded"):
        run(voice.transcribe, silence(1), model=str(tmp_path))


def test_an_endpoint_speaks(run):
    with StandinSpeech() as speech:
        assert run(voice.speak, "Done.", api_url=f"{speech.url}/v1/") == SPOKEN
    assert {"input": "Done.", "response_format": "opus"}.items() <= speech.requests[0].items()
