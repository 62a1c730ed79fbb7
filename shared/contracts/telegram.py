"""The team on Telegram: pairing, an agent's replies, and files on their way to and from its host."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import ConfigDict, Field, StringConstraints

from shared.contracts.agents import Directory, Name
from shared.contracts.base import WITHOUT_NUL, AnyOperation, Model, Nothing, Operation, Request, SettingsPart
from shared.contracts.messages import Text

MAX_UPLOAD_BYTES = 50_000_000
CHUNK_BYTES = 600_000
PlainName = Annotated[str, Field(pattern=r"^[^./\x00][^/\x00]*$", max_length=100)]


class TelegramSettings(SettingsPart):
    telegram_api_url: Annotated[str, StringConstraints(strip_whitespace=True, pattern=r"^https?://[^\s/?#]+\S*$")] = (
        Field("https://api.telegram.org", description="The root of the Bot API.")
    )
    telegram_report_audio: bool = Field(False, description="Send each progress report as a voice note too.")


class SetUp(Request):
    token: Annotated[
        str | None, Field(max_length=4096, description="BotFather's token. Left out: the one that is stored.")
    ] = None


class Pairing(Model):
    bot: str
    code: str
    link: Annotated[str, Field(description="Opening it sends the code to the bot.")]
    expires_at: datetime


class ReadStatus(Request):
    wait: Annotated[float, Field(ge=0, le=60, description="Seconds to wait for an open code to be used.")] = 0


class TelegramStatus(Model):
    ready: Annotated[bool, Field(description="It has a token, and a person is paired.")]
    bot: str | None
    person: str | None
    group: str | None
    pairing: Annotated[bool, Field(description="A code is open.")]
    unsent: int
    trouble: str | None


class Reply(Request):
    text: Annotated[Text, Field(description="Markdown.")] = ""
    files: Annotated[list[Directory], Field(max_length=10, description="Paths of files to send.")] = Field([])
    key: Annotated[
        str | None, Field(min_length=1, max_length=200, pattern=WITHOUT_NUL, description="A repeat is dropped.")
    ] = None
    agent: Annotated[Name | None, Field(description="Left out: you.")] = None


class Replied(Model):
    id: str
    outcome: Literal["stored", "already_queued"]


class Bytes(Request):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")
    data: bytes


class SaveChunk(Bytes):
    agent_id: PlainName
    folder: PlainName
    name: PlainName
    offset: int


class Saved(Model):
    path: str


class ReadChunk(Request):
    agent_id: PlainName
    dir: str
    """The agent's own, where a relative path starts."""
    path: str
    offset: int


class Chunk(Bytes):
    size: int
    modified: int


SET_UP_TELEGRAM = Operation(
    "set_up_telegram", "sources", SetUp, Pairing, "Check and store a bot's token, and open a one-time pairing code.",
    route="POST /api/telegram", timeout=60,
)  # fmt: skip
TELEGRAM_STATUS = Operation(
    "telegram_status", "sources", ReadStatus, TelegramStatus, "Who is paired, and what is wrong.",
    route="GET /api/telegram", timeout=70,
)  # fmt: skip
UNPAIR_TELEGRAM = Operation(
    "unpair_telegram", "sources", Nothing, TelegramStatus, "Forget the person, the group and what is unsent.",
    route="DELETE /api/telegram",
)  # fmt: skip
REPLY = Operation(
    "reply", "sources", Reply, Replied, "Send text or files to the owner's Telegram.",
    route="POST /api/replies", callers="agents", timeout=140,
)  # fmt: skip
SAVE_CHUNK = Operation("save_chunk", "terminal", SaveChunk, Saved, "Write a piece of a file that the owner sent.")
READ_CHUNK = Operation("read_chunk", "terminal", ReadChunk, Chunk, "Read a piece of a file for the owner.", timeout=30)

TOOL_SETS: dict[str, dict[str, AnyOperation]] = {"telegram": {"reply": REPLY}}
