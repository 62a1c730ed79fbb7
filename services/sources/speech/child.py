"""One job of `local.py`: content on standard input, and the result or a problem on standard output."""

import io
import json
import os
import subprocess
import sys
from typing import Any

import av
import numpy

from shared.errors import Conflict, Invalid, Problem, TooLarge

WHISPER_RATE = 16_000
MAX_MINUTES = 20
UNSURE_BELOW = 0.4
# Other formats, such as playlists, can make FFmpeg open files and addresses.
FORMATS = "mov,ogg,wav,mp3,aac,flac,matroska"


def transcribe(audio: bytes, model: str, store: str, language: str, dictionary: str) -> bytes:
    samples = _samples(audio)
    from services.sources.speech.models import load

    whisper = load(model, store)
    if language and language not in whisper.supported_languages:
        raise Conflict(f"{model} does not know the language {language!r}; change speech.language.")
    # Without the filter, Whisper makes up words for silence.
    segments, _ = whisper.transcribe(
        samples, language=language or None, hotwords=dictionary or None, vad_filter=True, word_timestamps=True
    )
    words = [word for segment in segments for word in segment.words]
    unsure = dict.fromkeys(word.word.strip(" .,!?") for word in words if word.probability < UNSURE_BELOW)
    text = "".join(word.word for word in words).strip()
    return json.dumps({"text": text, "heard_by": model, "unsure": list(filter(None, unsure))}).encode()


def _samples(audio: bytes) -> Any:
    resampler = av.AudioResampler("flt", "mono", WHISPER_RATE)
    pieces, seconds = [numpy.zeros(0, "float32")], 0.0
    try:
        with av.open(io.BytesIO(audio), "r", options={"format_whitelist": FORMATS}) as recording:
            for frame in recording.decode(audio=0):
                if (seconds := seconds + frame.samples / frame.sample_rate) > MAX_MINUTES * 60:
                    raise TooLarge(f"A recording lasts {MAX_MINUTES} minutes at most; send a shorter one.")
                pieces += [piece.to_ndarray()[0] for piece in resampler.resample(frame)]
    except (av.FFmpegError, IndexError, ValueError, OSError):
        raise Invalid("The recording cannot be read; send M4A, OGG/Opus, WAV or MP3.") from None
    return numpy.concatenate(pieces)


def speak(text: bytes, language: str) -> bytes:
    command = ["espeak-ng", "--stdin", "--stdout", "-b", "1", "-v", language or "en"]
    spoken = subprocess.run(command, input=text, capture_output=True)
    if spoken.returncode or not spoken.stdout:
        raise Invalid("espeak-ng said nothing; check the text, and speech.language.")
    result = io.BytesIO()
    with av.open(io.BytesIO(spoken.stdout), "r") as wave, av.open(result, "w", "ogg") as ogg:
        opus = ogg.add_stream("libopus", rate=24_000, layout="mono", bit_rate=32_000)
        for frame in [*wave.decode(audio=0), None]:
            ogg.mux(opus.encode(frame))
    return result.getvalue()


if __name__ == "__main__":
    os.nice(10)  # Deliveries come first.
    try:
        work: Any = {"transcribe": transcribe, "speak": speak}[sys.argv[1]]
        sys.stdout.buffer.write(work(sys.stdin.buffer.read(), **json.loads(sys.argv[2])))
    except Problem as problem:
        print(json.dumps({"status": problem.status, "message": str(problem)}))
        sys.exit(1)
