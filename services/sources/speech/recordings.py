"""Recordings that came by webhook. Each is kept until its words are on their way back."""

import asyncio
import base64
import logging
import time
from contextlib import suppress
from dataclasses import asdict
from functools import partial

from sqlmodel import Field, col, select

from services.sources.context import Sources
from services.sources.speech import voice
from services.sources.tables import SourcesTable
from shared import secrets
from shared.contracts.hub import Check
from shared.contracts.speech import RecordingArrived, Transcribed
from shared.database import Transaction
from shared.errors import Problem, TryLater
from shared.topic import Topic
from shared.waiting import Changes

log = logging.getLogger(__name__)
topic = Topic[Sources]()

PAUSES = (1, 5)
_arrivals = Changes()


class Recording(SourcesTable, table=True):
    id: str = Field(primary_key=True)
    audio: str
    context: str
    at: float = Field(index=True)


@topic.consumes(RecordingArrived)
def arrived(sources: Sources, tx: Transaction, event: RecordingArrived) -> None:
    tx.put(Recording, event.id, audio=event.audio, context=event.context, at=time.time())
    tx.after_commit(_arrivals.announce)


@topic.at_start
async def start(sources: Sources) -> None:
    sources.spawn(_transcribe_forever(sources))


async def _transcribe_forever(sources: Sources) -> None:
    def finish(recording_id: str, result: Transcribed, tx: Transaction) -> None:
        tx.delete(Recording, recording_id)
        sources.outbox.add(tx, result)

    while True:
        arrival = _arrivals.next
        try:
            oldest = await sources.database.run(
                lambda tx: tx.first(select(Recording).order_by(col(Recording.at)).limit(1))
            )
            if oldest:
                await sources.need_settings()
                await sources.database.run(partial(finish, oldest.id, await _words(sources, oldest)))
            else:
                await arrival.wait()
        except TryLater:
            await asyncio.sleep(1)


async def _words(sources: Sources, recording: Recording) -> Transcribed:
    async def attempt() -> Transcribed:
        heard = await voice.transcribe(sources, base64.b64decode(recording.audio))
        return Transcribed(context=recording.context, **asdict(heard))

    try:
        for pause in PAUSES:
            with suppress(TryLater):
                return await attempt()
            await asyncio.sleep(pause)
        return await attempt()
    except Problem as problem:
        log.warning("A recording was not transcribed: %s", problem)
        return Transcribed(context=recording.context, failure=str(problem))
    except Exception:  # One recording must not hold up those behind it.
        log.exception("A recording was not transcribed")
        return Transcribed(context=recording.context, failure="Speech failed; the hub's log has the cause.")


@topic.examines
async def checks(sources: Sources) -> list[Check]:
    settings = sources.settings
    if not settings.speech_api_url and secrets.read(sources.config, "SPEECH_API_KEY"):
        fix = "Set speech.api_url, such as to https://api.openai.com/v1, or remove the secret."
        return [Check(name="speech", ok=False, detail="SPEECH_API_KEY is set, but no endpoint is", fix=fix)]
    if not voice.can_transcribe(sources):
        return [Check(name="speech", ok=True, detail=f"off; for voice notes, {voice.HOW_TO_SET_UP}")]
    return [Check(name="speech", ok=True, detail=f"by {settings.speech_api_url or settings.speech_model}")]
