"""The only module that imports python-telegram-bot. None of that library's errors or objects go further."""

import mimetypes
import re
from collections.abc import Awaitable, Mapping
from datetime import timedelta
from typing import Any, TypeVar

import httpx
import telegram
from telegram import error as errors
from telegram.request import HTTPXRequest

from services.sources.telegram.said import BadToken, File, Moved, Refused, Said, ShutOut, Throttled
from services.sources.telegram.tables import Buttons
from shared.errors import TryLater

T = TypeVar("T")

POLL_SECONDS = 50
FILE_SECONDS = 300
# Always named, since Telegram otherwise keeps the list that any earlier program gave it.
UPDATES = ("message", "edited_message", "callback_query", "my_chat_member")
_FILES = ("voice", "video_note", "video", "animation", "audio", "document")
_SUFFIXES = {"photo": ".jpg", "voice": ".ogg", "video_note": ".mp4"}
# A preview would have Telegram fetch whatever address an agent wrote.
_NO_PREVIEW = telegram.LinkPreviewOptions(is_disabled=True)


def _request() -> HTTPXRequest:
    """A call that times out may have taken effect, and is made again; so it is given long."""
    kept_open = {"limits": httpx.Limits(keepalive_expiry=POLL_SECONDS)}
    return HTTPXRequest(connect_timeout=10, read_timeout=30, media_write_timeout=FILE_SECONDS, httpx_kwargs=kept_open)


class Api:
    def __init__(self, token: str, url: str) -> None:
        self._token, self._requests, root = token, (_request(), _request()), url.rstrip("/")
        # An address has the colon escaped, and an error page may repeat the address.
        self._key = token.rpartition(":")[2] or token
        self._bot = telegram.Bot(token, f"{root}/bot", f"{root}/file/bot", *self._requests)

    async def _call(self, call: Awaitable[T]) -> T:
        try:
            return await call
        except errors.TelegramError as error:
            raise _translated(error, error.message.replace(self._key, "***")) from None

    async def identify(self) -> tuple[int, str]:
        me = await self._call(self._bot.get_me())
        return me.id, me.username or ""

    async def aclose(self) -> None:
        for request in self._requests:
            await request.shutdown()

    async def take_over(self) -> None:
        """A bot with a webhook cannot be polled."""
        await self._call(self._bot.delete_webhook())

    async def offer_commands(self, chat: int, commands: Mapping[str, str]) -> None:
        await self._call(self._bot.set_my_commands([*commands.items()], telegram.BotCommandScopeChat(chat)))

    async def updates(self, offset: int | None, wait: bool) -> tuple[list[Said], int | None]:
        """Also the offset that confirms them."""
        found = await self._call(self._bot.get_updates(offset, timeout=POLL_SECONDS * wait, allowed_updates=UPDATES))
        kept = [said for update in found if (said := _said(update))]
        for said in kept:  # As when BotFather's message is forwarded.
            said.text, said.quote = (text.replace(self._token, "***") for text in (said.text, said.quote))
        return kept, found[-1].update_id + 1 if found else None

    async def send(
        self, chat: int, thread: int | None, text: str, *, as_html: bool, answers: int | None, quiet: bool,
        buttons: Buttons | None,
    ) -> int:  # fmt: skip
        rows = [
            [telegram.InlineKeyboardButton(label, callback_data=data) for label, data in row] for row in buttons or ()
        ]
        sending = self._bot.send_message(
            chat,
            text,
            parse_mode="HTML" if as_html else None,
            reply_markup=telegram.InlineKeyboardMarkup(rows) if rows else None,
            link_preview_options=_NO_PREVIEW,
            **_manner(thread, answers, quiet),
        )
        return (await self._call(sending)).message_id

    async def upload(
        self, chat: int, thread: int | None, kind: str, name: str, data: bytes, *, caption: str, quiet: bool
    ) -> int:
        send = getattr(self._bot, f"send_{kind}")
        sending = send(
            chat, data, filename=name, caption=caption, read_timeout=FILE_SECONDS, **_manner(thread, None, quiet)
        )
        return int((await self._call(sending)).message_id)

    async def edit(self, chat: int, message_id: int, text: str) -> None:
        """Its buttons go."""
        await self._call(
            self._bot.edit_message_text(text, chat, message_id, parse_mode="HTML", link_preview_options=_NO_PREVIEW)
        )

    async def react(self, chat: int, message_id: int, emoji: str) -> None:
        await self._call(self._bot.set_message_reaction(chat, message_id, emoji))

    async def answer_press(self, press: str, text: str | None = None, insist: bool = False) -> None:
        await self._call(self._bot.answer_callback_query(press, text and text[:200], show_alert=insist or None))

    async def download(self, file_id: str) -> bytes:
        file = await self._call(self._bot.get_file(file_id))
        return bytes(await self._call(file.download_as_bytearray(read_timeout=FILE_SECONDS)))

    async def rights(self, chat: int) -> tuple[bool, bool]:
        """Whether the bot hears ordinary messages there, and whether it may manage topics."""
        me = await self._call(self._bot.get_me())
        member = await self._call(self._bot.get_chat_member(chat, me.id))
        if isinstance(member, telegram.ChatMemberAdministrator):
            return True, bool(member.can_manage_topics)
        return bool(me.can_read_all_group_messages), False

    async def create_topic(self, chat: int, name: str) -> int:
        return (await self._call(self._bot.create_forum_topic(chat, name))).message_thread_id

    async def rename_topic(self, chat: int, thread: int, name: str) -> None:
        await self._call(self._bot.edit_forum_topic(chat, thread, name))

    async def close_topic(self, chat: int, thread: int) -> None:
        await self._call(self._bot.close_forum_topic(chat, thread))


def _manner(thread: int | None, answers: int | None, quiet: bool) -> dict[str, Any]:
    reply = telegram.ReplyParameters(answers, allow_sending_without_reply=True) if answers else None
    return {"message_thread_id": thread, "reply_parameters": reply, "disable_notification": quiet}


def _translated(error: errors.TelegramError, text: str) -> Exception:
    match error:
        case errors.RetryAfter():
            wait = error.retry_after
            return Throttled(wait.total_seconds() if isinstance(wait, timedelta) else wait)
        case errors.ChatMigrated():
            return Moved(error.new_chat_id)
        case errors.InvalidToken():
            return BadToken("Telegram does not know this token; get one from BotFather for `backline telegram setup`.")
        case errors.Conflict() if "webhook" in text.lower():
            return TryLater("This bot has a webhook, so it cannot be polled; `backline telegram setup` removes that.")
        case errors.Conflict():
            return TryLater("Another program polls this bot; stop it, or give this hub a bot of its own.")
        case errors.Forbidden():
            return ShutOut(text)
        case errors.BadRequest():  # It is a NetworkError too.
            return ShutOut(text) if "chat not found" in text.lower() else Refused(text)
    if re.search(r"Too Large|\(413\)", text):
        return Refused(text)
    return TryLater(f"Telegram cannot be reached ({text[:200]}); check the network and telegram.api_url.")


def _said(update: telegram.Update) -> Said | None:
    chat, user = update.effective_chat, update.effective_user
    message = update.callback_query.message if update.callback_query else update.effective_message
    said = Said(
        # An update's number alone will not do: after an idle week the numbers start anywhere.
        key=f"{update.update_id}:{chat and chat.id}:{message and message.message_id}",
        chat=chat.id if chat else 0,
        title=(chat and chat.title) or "",
        forum=bool(chat and chat.is_forum),
        user=user.id if user else None,
        name=(user.username or user.first_name) if user else "",
        message_id=message.message_id if message else 0,
        rights_changed=bool(update.my_chat_member),
        edited=bool(update.edited_message),
    )
    if isinstance(message, telegram.Message) and message.is_topic_message:  # A plain reply has a thread's id too.
        said.thread = message.message_thread_id
    if press := update.callback_query:
        said.press, said.text = press.id, press.data or ""
    elif isinstance(message, telegram.Message):
        _read_message(said, message)
    news = said.press or said.moved_to or said.rights_changed
    return said if news or said.text or said.file or said.unsupported else None


def _read_message(said: Said, message: telegram.Message) -> None:
    text = message.text or message.caption or ""
    hidden = [entity.url for entity in (*message.entities, *message.caption_entities) if entity.url]
    said.text = "\n".join([text, *(url for url in dict.fromkeys(hidden) if url not in text)])
    said.quote = message.quote.text if message.quote else ""
    # Every message in a topic seems to reply to the one that opened it.
    if (earlier := message.reply_to_message) and earlier.message_id != said.thread:
        said.reply_to = earlier.message_id
    said.album, said.file, said.moved_to = message.media_group_id, _file(message), message.migrate_to_chat_id
    said.forwarded = bool(message.forward_origin or message.via_bot)
    said.unsupported = bool(message.effective_attachment) and not said.file


def _file(message: telegram.Message) -> File | None:
    found: dict[str, Any] = {"photo": message.photo and message.photo[-1]}
    found |= {kind: getattr(message, kind) for kind in _FILES}
    for kind, file in found.items():
        if file:
            suffix = _SUFFIXES.get(kind) or mimetypes.guess_extension(getattr(file, "mime_type", None) or "") or ""
            name = getattr(file, "file_name", None) or kind + suffix
            return File(id=file.file_id, kind=kind, name=name, size=file.file_size or 0)
    return None
