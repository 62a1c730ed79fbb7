"""Sending what is stored, within Telegram's limits. A row goes only once Telegram has accepted it."""

import logging
from collections.abc import Sequence
from functools import partial
from itertools import takewhile

import sqlalchemy as sa
from sqlmodel import col, select

from services.sources.speech import voice
from services.sources.telegram import asks, forum, groups, posts, rendering
from services.sources.telegram.context import Telegram
from services.sources.telegram.said import Moved, Refused, ShutOut
from services.sources.telegram.tables import Link, Post, Upload
from shared.database import Transaction
from shared.errors import Problem, TryLater

log = logging.getLogger(__name__)

CROWD = 4  # With this many waiting in a lane, short ones are joined, or it might never catch up.
_WAITING = select(Post).where(Post.lane == sa.bindparam("lane")).order_by(col(Post.seq)).limit(50)
# A photo of odd proportions, or a voice note to someone who takes none, can still go as a file.
_SIMPLER = {"text": "plain", "photo": "document", "voice": "document"}
_BETWEEN = "\n\n"


def together(waiting: Sequence[Post]) -> Sequence[Post]:
    """The first, and those after it that can share its message."""
    first, size, tags = waiting[0], 0, 0

    def fits(post: Post) -> bool:
        nonlocal size, tags
        size, tags = size + rendering.units(post.text + _BETWEEN), tags + post.text.count("</")
        alike = (post.kind, post.ask_id, post.buttons, post.chat, post.thread) == ("text", None, None, *where)
        return alike and size <= rendering.MAX_UNITS and tags <= rendering.MAX_TAGS

    where = first.chat, first.thread
    return (len(waiting) >= CROWD and [*takewhile(fits, waiting)]) or [first]


async def send_next(telegram: Telegram, lane: str) -> bool:
    await telegram.api()
    link, waiting = await telegram.run(lambda tx: (telegram.link(tx), tx.all(_WAITING, lane=lane)))
    if not (link and link.user_id and waiting):
        return False
    batch = together(waiting)
    post, chat, thread = batch[0], link.user_id, None
    if post.kind == "speech":
        await _speak(telegram, post)
        return True
    if post.chat in (link.user_id, link.group_id) and post.chat:
        chat, thread = post.chat, post.thread
    elif post.chat:  # A group that has been left, or was never taken up.
        await telegram.run(partial(_send_home, post))
        return True
    elif post.agent_id and link.group_id:
        chat, thread = link.group_id, await forum.thread_of(telegram, post.agent_id)
    try:
        message_id = await _call(telegram, batch, chat, thread)
    except Refused as error:
        if isinstance(error, ShutOut) and chat == link.user_id:
            telegram.note_trouble("sending", f"The bot cannot write to you ({error}); open its chat and unblock it.")
            raise TryLater(str(error)) from None
        await telegram.run(partial(_find_another_way, telegram, link, post, chat, thread, error))
    except TryLater as error:
        telegram.note_trouble("sending", str(error))
        raise
    else:
        telegram.note_trouble("sending", None)
        await telegram.run(partial(_sent, telegram, batch, chat, message_id))
    return True


async def _call(telegram: Telegram, batch: Sequence[Post], chat: int, thread: int | None) -> int | None:
    post, quiet = batch[0], all(each.quiet for each in batch)
    if post.kind == "reaction":
        await telegram.paced(chat, lambda api: api.react(chat, post.message_id or 0, post.text), reactions=True)
        return None
    if post.kind == "edit":
        await telegram.paced(chat, lambda api: api.edit(chat, post.message_id or 0, post.text))
        return None
    if post.file_id:
        file = await telegram.run(lambda tx: tx.get(Upload, post.file_id))
        return await telegram.paced(
            chat, lambda api: api.upload(chat, thread, post.kind, file.name, file.data, caption=post.text, quiet=quiet)
        )
    as_html, text = post.kind == "text", _BETWEEN.join(each.text for each in batch)
    text = text if as_html else rendering.without_markup(text)
    return await telegram.paced(
        chat,
        lambda api: api.send(
            chat, thread, text, as_html=as_html, answers=post.message_id, quiet=quiet, buttons=post.buttons
        ),
    )


def _sent(telegram: Telegram, batch: Sequence[Post], chat: int, message_id: int | None, tx: Transaction) -> None:
    for post in batch:
        _drop(tx, post)
    if message_id and post.agent_id:
        posts.remember(
            tx, f"{chat}:{message_id}", post.agent_id, post.ask_id, None if post.buttons is None else post.text
        )
        if post.ask_id:
            asks.show_result(telegram, tx, post.ask_id)  # It may have closed while it waited here.


def _drop(tx: Transaction, post: Post) -> None:
    tx.delete(Post, post.seq)
    if post.file_id:
        tx.delete(Upload, post.file_id)


def _send_home(post: Post, tx: Transaction) -> None:
    if post.kind in ("edit", "reaction"):
        _drop(tx, post)
    else:
        tx.update(Post, post.seq, chat=None, thread=None, message_id=None)


def _find_another_way(
    telegram: Telegram, link: Link, post: Post, chat: int, thread: int | None, error: Refused, tx: Transaction
) -> None:
    in_group = chat == link.group_id
    if isinstance(error, Moved):
        groups.moved(tx, chat, error.chat)
    elif post.kind in ("edit", "reaction"):  # The message is gone, or the group allows no reactions.
        _drop(tx, post)
    elif isinstance(error, ShutOut) and in_group:
        groups.leave(telegram, tx, f"The bot can no longer write in {link.group_title} ({error}).")
    elif thread and error.says("thread not found", "topic_deleted", "topic_id_invalid"):
        forum.lost(telegram, tx, thread)
        _send_home(post, tx)
    elif post.kind in _SIMPLER and not error.says("rights", "topic_closed"):
        tx.update(Post, post.seq, kind=_SIMPLER[post.kind])
    elif in_group:
        tx.update(Post, post.seq, chat=link.user_id, thread=None, message_id=None)
    else:
        tx.update(Post, post.seq, lane=None)
        tx.after_commit(log.error, "Telegram refused a message for good: %s", error)


async def _speak(telegram: Telegram, post: Post) -> None:
    """The text has gone already, so a voice that fails is only reported."""
    try:
        audio, trouble = await voice.speak(telegram.sources, post.text[: voice.MAX_SPOKEN_CHARACTERS]), None
    except Problem as problem:
        audio, trouble = b"", f"A report got no voice note. {problem}"
    telegram.note_trouble("voice", trouble)

    def spoken(tx: Transaction) -> None:
        _drop(tx, post)
        if audio:
            posts.attach(telegram, tx, posts.Place(post.agent_id), "voice", "report.ogg", audio, quiet=True)

    await telegram.run(spoken)
