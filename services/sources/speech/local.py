"""Speech on this machine. Each job is a child process, which takes the model's memory with it when it ends."""

import asyncio
import json
import logging
import sys
from contextlib import suppress

from services.sources.context import Sources
from services.sources.speech.heard import Heard
from shared import secrets
from shared.errors import Conflict, Problem

log = logging.getLogger(__name__)

TIMEOUT_SECONDS = 1800  # The first job downloads the model.
_one_model_in_memory = asyncio.Lock()


async def transcribe(sources: Sources, audio: bytes) -> Heard:
    settings = sources.settings
    job = {
        "model": settings.speech_model,
        "store": str(sources.config.folder("speech")),
        "language": settings.speech_language,
        "dictionary": settings.speech_dictionary,
    }
    async with _one_model_in_memory:
        return Heard(**json.loads(await _in_a_child("transcribe", job, audio)))


async def speak(sources: Sources, text: str) -> bytes:
    return await _in_a_child("speak", {"language": sources.settings.speech_language}, text.encode())


async def _in_a_child(verb: str, job: dict[str, str], content: bytes) -> bytes:
    pipe = asyncio.subprocess.PIPE
    child = await asyncio.create_subprocess_exec(
        sys.executable, "-P", "-m", "services.sources.speech.child", verb, json.dumps(job),
        stdin=pipe, stdout=pipe, stderr=pipe, env=secrets.without_secrets(),
    )  # fmt: skip
    try:
        output, errors = await asyncio.wait_for(child.communicate(content), TIMEOUT_SECONDS)
    except TimeoutError:
        raise Conflict("The speech model took over half an hour; choose a smaller speech.model.") from None
    finally:
        with suppress(ProcessLookupError):
            child.kill()
    if child.returncode == 0:
        return output
    with suppress(ValueError, TypeError):
        raise Problem.with_status(**json.loads(output))
    log.error("Speech failed with status %s: %s", child.returncode, errors.decode(errors="replace")[-2000:])
    raise Problem("Speech failed unexpectedly; the hub's log has the cause.")
