"""The connection. It follows the token and the address, and confirms an update only once that is stored."""

import asyncio
import logging
import re
from contextlib import aclosing
from functools import partial
from typing import TYPE_CHECKING

from sqlmodel import col, select

from services.sources.context import Sources
from services.sources.telegram import admitting, pairing
from services.sources.telegram.context import FIRST_PAUSE, LONGEST_PAUSE, Telegram, telegram_of
from services.sources.telegram.said import BadToken, Refused, Said, Throttled
from services.sources.telegram.tables import HUB, Incoming, Post, Told
from shared import secrets
from shared.database import Transaction
from shared.errors import TryLater
from shared.redaction import secret_pattern
from shared.topic import Topic
from shared.waiting import cancel

if TYPE_CHECKING:
    from services.sources.telegram.api import Api

log = logging.getLogger(__name__)
topic = Topic[Sources]()


@topic.at_start
async def start(sources: Sources) -> None:
    telegram = telegram_of(sources)
    _read_token(telegram)  # Before the first event is taken, which would otherwise be dropped.
    sources.spawn(_follow_the_token(telegram))


def _read_token(telegram: Telegram) -> str | None:
    token = secrets.read(telegram.sources.config, pairing.TOKEN)
    telegram.has_token, telegram.secrets = bool(token), re.compile(secret_pattern(telegram.sources.config))
    return token


async def _follow_the_token(telegram: Telegram) -> None:
    sources, in_use = telegram.sources, None
    polling: list[asyncio.Task[None]] = []
    while True:
        change = sources.settings_changes.next
        token = _read_token(telegram)
        try:
            await sources.need_settings()  # The token must not go to the default address by mistake.
            if changed := in_use != (wanted := (token, sources.settings.telegram_api_url)):
                await telegram.run(partial(pairing.tell_the_router, telegram))
        except TryLater:
            await asyncio.sleep(FIRST_PAUSE)
            continue
        if changed:
            await cancel(polling)
            telegram.troubles.clear()
            in_use, polling = wanted, [sources.spawn(_poll(telegram, token))] if token else []
        await change.wait()


async def _poll(telegram: Telegram, token: str) -> None:
    async with aclosing(await telegram.new_api(token)) as api:
        try:
            await _keep_trying(telegram, api)
        finally:
            telegram.connected = None


async def _keep_trying(telegram: Telegram, api: "Api") -> None:
    offset, pause = None, FIRST_PAUSE
    while True:
        try:
            if not telegram.connected:
                await _connect(telegram, api)
            well = "polling" not in telegram.troubles  # If not, a call that does not wait shows when that is over.
            # An offset is given only to confirm: kept, it would discard the lower numbers that follow an idle week.
            batch, confirming = await api.updates(offset, wait=well)
            await _store(telegram, batch)
            offset, pause = confirming, FIRST_PAUSE if well else pause
            telegram.note_trouble("polling", None)
        except Exception as error:
            if not isinstance(error, TryLater | Refused):
                log.exception("Polling Telegram failed")
            telegram.note_trouble("polling", str(error))
            offset, pause = None, LONGEST_PAUSE if isinstance(error, BadToken) else min(2 * pause, LONGEST_PAUSE)
            await asyncio.sleep(error.seconds if isinstance(error, Throttled) else pause)


async def _store(telegram: Telegram, batch: list[Said]) -> None:
    """One update that cannot be stored must not keep out all that follow it."""
    storing = [telegram.run(partial(admitting.admit, telegram, said)) for said in batch]
    for error in await asyncio.gather(*storing, return_exceptions=True):
        if isinstance(error, TryLater):
            raise error
        if error:
            log.error("An update from Telegram could not be stored", exc_info=error)


async def _connect(telegram: Telegram, api: "Api") -> None:
    bot = await api.identify()

    def resume(tx: Transaction) -> None:
        pairing.use_bot(telegram, tx, *bot)
        unfinished = {
            "handling": select(Incoming.lane).where(col(Incoming.lane).is_not(None)),
            "sending": select(Post.lane).where(col(Post.lane).is_not(None)),
            "signs": select(Told.agent_id).where(Told.state == "new"),
        }
        for job, lanes in unfinished.items():
            for lane in tx.execute(lanes.distinct()).scalars():
                tx.after_commit(telegram.wake, job, lane)
        tx.after_commit(telegram.wake, "topics", HUB)

    await telegram.run(resume)
    telegram.connected = api
    telegram.changes.announce()
