import sqlalchemy as sa
from sqlmodel import Field

from services.sources.tables import SourcesTable
from shared.migrations import ROW_NUMBER

HUB = "hub"
"""The key of the one `Link`, and the lane of whatever is no agent's."""
# A number is referred to from outside its transaction, so none may be used twice.
_NEVER_REUSED = {"sqlite_autoincrement": True}

Buttons = list[list[tuple[str, str]]]
"""Rows of labels, each with its callback data."""


class Link(SourcesTable, table=True):
    """The bot, and whom it serves."""

    __tablename__ = "telegram_link"
    id: str = Field(primary_key=True)
    bot_id: int = Field(sa_type=sa.BigInteger)
    bot: str
    user_id: int | None = Field(sa_type=sa.BigInteger)  # Also the id of the private chat.
    user_name: str | None
    group_id: int | None = Field(sa_type=sa.BigInteger)
    group_title: str | None
    forum: bool
    code_digest: str | None
    code_expires: float | None


class Incoming(SourcesTable, table=True):
    """One of the person's updates. Once it is dealt with only its key stays, to tell a repeat by."""

    __tablename__ = "telegram_incoming"
    __table_args__ = _NEVER_REUSED
    seq: int = Field(primary_key=True, sa_type=ROW_NUMBER)
    key: str = Field(unique=True)
    lane: str | None = Field(index=True)  # None once it is dealt with, and while nobody knows whom it is for.
    agent_id: str | None
    said: str | None  # Its `Said`, as JSON.
    at: float


class Told(SourcesTable, table=True):
    """A message that went from Telegram to an agent's queue."""

    __tablename__ = "telegram_told"
    __table_args__ = (sa.Index("ix_telegram_told_state", "agent_id", "state", "at"),)
    id: str = Field(primary_key=True)
    agent_id: str
    chat: int = Field(sa_type=sa.BigInteger)
    thread: int | None = Field(sa_type=sa.BigInteger)
    message_id: int = Field(sa_type=sa.BigInteger)
    state: str  # new, waiting, running, answered or left.
    why: str | None
    answer: str | None  # How it began.
    alert: str | None  # A `ShowAlert` that came ahead of the answer, as JSON.
    at: float


class Post(SourcesTable, table=True):
    """A call to the Bot API that is still to be made."""

    __tablename__ = "telegram_post"
    __table_args__ = _NEVER_REUSED
    seq: int = Field(primary_key=True, sa_type=ROW_NUMBER)
    lane: str | None = Field(index=True)  # None once Telegram has refused it for good.
    kind: str  # text, plain, edit, reaction, photo, voice, document or speech.
    agent_id: str | None
    chat: int | None = Field(sa_type=sa.BigInteger)  # None: wherever its agent is at home when it is sent.
    thread: int | None = Field(sa_type=sa.BigInteger)
    message_id: int | None = Field(sa_type=sa.BigInteger)  # The one that it answers, edits or reacts to.
    text: str
    quiet: bool
    buttons: Buttons | None = Field(sa_type=sa.JSON)
    ask_id: str | None
    file_id: str | None
    at: float


class Upload(SourcesTable, table=True):
    __tablename__ = "telegram_upload"
    id: str = Field(primary_key=True)
    name: str
    data: bytes


class Line(SourcesTable, table=True):
    """Whose a message in a chat is, so that a reply to it finds the agent. Albums and other keys are here too."""

    __tablename__ = "telegram_line"
    key: str = Field(primary_key=True)
    agent_id: str
    ask_id: str | None = Field(index=True)
    text: str | None  # For an open ask, which is edited when it closes.
    at: float


class ShownAsk(SourcesTable, table=True):
    __tablename__ = "telegram_ask"
    id: str = Field(primary_key=True)
    agent_id: str
    takes_text: bool
    outcome: str | None
    at: float


class ForumTopic(SourcesTable, table=True):
    __tablename__ = "telegram_topic"
    agent_id: str = Field(primary_key=True)
    thread: int = Field(sa_type=sa.BigInteger)
    name: str
