"""Whom the bot serves: the one person who sent it a code that the owner was shown."""

import re
import time
from contextlib import aclosing, suppress

from sqlmodel import col, delete, func, select, update

from services.sources.context import Sources
from services.sources.telegram import commands, posts, tables
from services.sources.telegram.context import Telegram, telegram_of
from services.sources.telegram.said import BadToken, Refused, Said
from services.sources.telegram.tables import HUB, Incoming, Link, Post
from shared import secrets
from shared.contracts import telegram as contract
from shared.contracts.base import Call, Nothing, moment
from shared.contracts.features import Configured
from shared.contracts.secrets import SetSecret, store_secret
from shared.database import Transaction
from shared.errors import Invalid
from shared.ids import new_id
from shared.topic import Topic
from shared.waiting import wait_for

topic = Topic[Sources]()

TOKEN = "TELEGRAM_TOKEN"
CODE_SECONDS = 600
# BotFather's whole message may have been pasted, or a line from an env file.
_TOKEN = re.compile(r"(?<!\d)\d+:[\w-]{3,}", re.ASCII)


def _token_in(typed: str) -> str:
    found = {*_TOKEN.findall(typed)}
    if len(found) != 1:
        raise Invalid("That is not one bot token; BotFather's looks like 123456789:AAE…, and nothing was stored.")
    return str(found.pop())


def forget_the_person(telegram: Telegram, tx: Transaction) -> None:
    """The keys of updates stay, or one that Telegram repeats would be new again."""
    for table in (Post, tables.Upload, tables.Told, tables.Line, tables.ShownAsk, tables.ForumTopic):
        tx.execute(delete(table))
    tx.execute(update(Incoming).where(col(Incoming.said).is_not(None)).values(lane=None, said=None))
    unset = dict.fromkeys(("user_id", "user_name", "group_id", "group_title", "code_digest", "code_expires"))
    tx.update(Link, HUB, forum=False, **unset)
    tell_the_router(telegram, tx)
    for job in ("sending", "topics"):
        tx.after_commit(telegram.note_trouble, job, None)


def tell_the_router(telegram: Telegram, tx: Transaction) -> None:
    """Agents hear of Telegram, and are shown its tool, only while it can be used."""
    telegram.sources.outbox.add(tx, Configured(feature="telegram", on=bool(telegram.link(tx))))


def use_bot(telegram: Telegram, tx: Transaction, bot_id: int, name: str) -> None:
    """Another bot knows none of this one's chats, and a new token for the same bot changes nothing."""
    link = tx.find(Link, HUB)
    if link and link.bot_id != bot_id:
        forget_the_person(telegram, tx)
    tx.put(Link, HUB, bot_id=bot_id, bot=name, forum=bool(link and link.bot_id == bot_id and link.forum))


@topic.handles(contract.SET_UP_TELEGRAM)
async def set_up(sources: Sources, request: contract.SetUp, call: Call) -> contract.Pairing:
    await sources.need_settings()
    stored = secrets.read(sources.config, TOKEN)
    if not (token := _token_in(request.token) if request.token else stored):
        raise Invalid("There is no token yet; make a bot with @BotFather, and type or pipe in its token.")
    try:
        async with aclosing(await telegram_of(sources).new_api(token)) as api:
            bot_id, name = await api.identify()
            if token != stored:
                await sources.bus.call(store_secret(sources.name), SetSecret(name=TOKEN, value=token))
            await api.take_over()
    except (BadToken, Refused) as error:
        raise Invalid(str(error)) from None
    code, expires = new_id(), time.time() + CODE_SECONDS

    def open_code(tx: Transaction) -> None:
        use_bot(telegram_of(sources), tx, bot_id, name)
        tx.update(Link, HUB, code_digest=secrets.digest(code), code_expires=expires)

    await sources.database.run(open_code)
    return contract.Pairing(bot=name, code=code, link=f"https://t.me/{name}?start={code}", expires_at=moment(expires))


def _is_open(link: Link) -> bool:
    return time.time() < (link.code_expires or 0)


def has_the_code(link: Link, said: Said) -> bool:
    """As the link sends it, or as it is typed."""
    typed = (said.command.rest if said.command else said.text).strip().lower()
    return _is_open(link) and not said.press and secrets.digest(typed) == link.code_digest


def pair(telegram: Telegram, tx: Transaction, link: Link, said: Said) -> None:
    """A code that a group has seen pairs nobody."""
    tx.update(Link, HUB, code_digest=None, code_expires=None)
    tx.after_commit(telegram.changes.announce)
    if said.private:
        if said.user != link.user_id:
            forget_the_person(telegram, tx)
        tx.update(Link, HUB, user_id=said.user, user_name=said.name)
        tell_the_router(telegram, tx)
        text = f"Paired with {telegram.sources.config.name}. Only you are served.\n\n{commands.HELP}"
        posts.note(telegram, tx, posts.Place(None), text)
        tx.after_commit(telegram.wake, "menu", str(said.chat))


async def offer_commands(telegram: Telegram, chat: str) -> bool:
    with suppress(Refused):
        await (await telegram.api()).offer_commands(int(chat), commands.MENU)
    return False


def status(telegram: Telegram, tx: Transaction) -> contract.TelegramStatus:
    link = tx.find(Link, HUB)
    unsent = select(func.count()).where(col(Post.lane).is_not(None), Post.kind != "reaction")
    return contract.TelegramStatus(
        ready=bool(telegram.link(tx)),
        bot=link.bot if link and telegram.has_token else None,
        person=link.user_name if link else None,
        group=link.group_title if link else None,
        pairing=bool(link and _is_open(link)),
        unsent=tx.execute(unsent).scalar_one(),
        trouble=" ".join(dict.fromkeys([*telegram.troubles.values()])) or None,
    )


@topic.handles(contract.TELEGRAM_STATUS)
async def read_status(sources: Sources, request: contract.ReadStatus, call: Call) -> contract.TelegramStatus:
    telegram, deadline = telegram_of(sources), time.monotonic() + request.wait
    while True:
        change, found = telegram.changes.next, await telegram.run(lambda tx: status(telegram, tx))
        if not (found.pairing and request.wait and await wait_for(change, deadline - time.monotonic())):
            return found


@topic.handles(contract.UNPAIR_TELEGRAM)
async def unpair(sources: Sources, request: Nothing, call: Call) -> contract.TelegramStatus:
    telegram = telegram_of(sources)
    await telegram.run(lambda tx: forget_the_person(telegram, tx))
    telegram.changes.announce()
    return await read_status(sources, contract.ReadStatus(), call)
