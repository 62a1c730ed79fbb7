"""What Backline keeps of an update, and how the Bot API can fail. Neither needs Telegram's library."""

import re
from typing import NamedTuple

from shared.contracts.base import Model
from shared.errors import TryLater

_COMMAND = re.compile(r"\s*/([A-Za-z_]+)(?:@(\w+))?(?:\s+|$)")


class File(Model):
    id: str
    kind: str
    name: str
    size: int


class Command(NamedTuple):
    name: str
    bot: str | None
    rest: str


class Said(Model):
    """A message, the press of a button, or news of a chat."""

    key: str
    chat: int
    user: int | None = None
    name: str = ""
    title: str = ""
    forum: bool = False
    thread: int | None = None
    message_id: int = 0
    text: str = ""
    quote: str = ""
    reply_to: int | None = None
    album: str | None = None
    file: File | None = None
    forwarded: bool = False
    edited: bool = False
    unsupported: bool = False
    press: str | None = None
    """The callback query's id. Its data is in `text`."""
    moved_to: int | None = None
    rights_changed: bool = False

    @property
    def private(self) -> bool:
        return self.chat == self.user

    @property
    def command(self) -> Command | None:
        """Words that someone else wrote are never a command."""
        found = None if self.forwarded or self.press else _COMMAND.match(self.text)
        return Command(found[1].lower(), found[2], self.text[found.end() :]) if found else None


class Throttled(TryLater):
    def __init__(self, seconds: float) -> None:
        super().__init__(f"Telegram asks for a pause of {seconds:g} s; try again then.")
        self.seconds = seconds


class BadToken(TryLater):
    pass


class Refused(Exception):
    """The same call would fail again."""

    def says(self, *words: str) -> bool:
        return any(word in str(self).lower() for word in words)


class ShutOut(Refused):
    """The bot is blocked there, or is no member."""


class Moved(Refused):
    def __init__(self, chat: int) -> None:
        super().__init__("The group has become a supergroup")
        self.chat = chat
