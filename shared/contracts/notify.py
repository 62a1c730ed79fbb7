"""When the person is told, and through what."""

from datetime import datetime
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints
from pydantic_core import PydanticCustomError

from shared.contracts.asks import AskView, Closing
from shared.contracts.base import (
    WITHOUT_NUL,
    AnyOperation,
    Event,
    Model,
    Nothing,
    Operation,
    Page,
    Paged,
    Request,
    SettingsPart,
)

TOLD_DAYS = 30
DESK_WAIT_SECONDS = 30


def _web_address(text: str) -> str:
    if not (text := text.strip()):
        return text
    try:
        url = urlsplit(text)
        usable = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        usable = False
    if not usable or not text.isprintable() or " " in text:
        raise PydanticCustomError("url", "give an http or https address, or nothing to turn the webhook off")
    if "@" in url.netloc:
        raise PydanticCustomError(
            "url", "agents can read settings, so leave the password out and run `backline secrets set push.webhook`"
        )
    return text


def _secret_path(text: str) -> str:
    if (text := text.strip()) and not (text.startswith(("/", "~/")) and text.isprintable()):
        raise PydanticCustomError(
            "path",
            "give a file's full path, not the secret; to store a secret, run `backline secrets set push.webhook`",
        )
    return text


class NotifySettings(SettingsPart):
    notify_needs: bool = Field(True, description="Alert when an agent needs you.")
    notify_settled: bool = Field(True, description="Alert when work that you gave is finished, or has failed.")
    notify_reminders: bool = Field(True, description="Alert for reminders and digests.")
    notify_all: bool = Field(False, description="Also alert at the end of every turn, whoever started it.")
    push_desktop: bool = Field(True, description="Show alerts as desktop notifications.")
    push_webhook_url: Annotated[str, Field(max_length=2000), AfterValidator(_web_address)] = Field(
        "", alias="push.webhook.url", description="POST each alert to this address."
    )
    push_webhook_secret: Annotated[str, Field(max_length=4096), AfterValidator(_secret_path)] = Field(
        "", alias="push.webhook.secret", description="A file with the webhook's key, in place of secret `push.webhook`."
    )
    timing_desk_seconds: float = Field(
        180, ge=0, le=86400, description="How long after your last key in an agent's pane its alerts are held."
    )
    timing_storm_seconds: float = Field(
        15, ge=0, le=3600, description="More than four alerts in this time are a storm. 0 never gathers any."
    )


class ShowAlert(Event):
    """For Telegram, whose sender keeps it until it is out."""

    consumer = "sources"
    key: str
    """No two alerts have the same."""
    agent_id: str | None
    """None for a summary or a test."""
    kind: str
    """`ask`, `done`, `fail`, `merged`, `note`, `reminder`, `summary`, `test`, or an `AlertKind`."""
    title: str
    text: str
    message_id: str | None = None
    """For a settle: the message whose turn it was."""
    ask: AskView | None = None


class ReminderCameDue(Event):
    consumer = "notify"
    id: str
    agent_id: str | None
    text: str
    at: float


class BranchMerged(Event):
    consumer = "notify"
    agent_id: str
    text: str
    """Where to see it, such as the pull request's address."""
    by_person: bool
    """The person gave it that work. One that another agent launched alerts nobody."""
    at: float


class AskEnded(Event):
    consumer = "sources"
    ask_id: str
    outcome: Closing


def _word(value: object) -> object:
    return "_".join(value.lower().replace("-", " ").split()) if isinstance(value, str) else value


Words = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=4000, pattern=WITHOUT_NUL)]
NoteReason = Literal["needs_you", "done", "reminder", "digest"]
ToldChannel = Literal["alert", "digest", "room", "chat", "email", "other"]


class NotifyPerson(Request):
    text: Words
    reason: Annotated[NoteReason, BeforeValidator(_word)]


class Notified(Model):
    id: Annotated[str | None, Field(description="Null if the owner has turned this kind of alert off.")]


class PostView(Model):
    channel: str
    state: Literal["waiting", "sent", "dropped", "failed", "off"]
    detail: str | None = None


class NoticeView(Model):
    id: str
    kind: str
    agent_id: str | None
    title: str
    text: str
    at: datetime
    state: Literal["new", "held", "gathered", "sent", "seen", "summarised", "over", "quiet"]
    channels: list[PostView]


class ToldCheck(Request):
    key: Words | None = None
    text: Words | None = None
    days: Annotated[float, Field(gt=0, le=TOLD_DAYS)] = 7


class ToldMark(Request):
    key: Words | None = None
    text: Words
    channel: Annotated[ToldChannel, BeforeValidator(_word)] = "other"


class ToldView(Model):
    key: str
    text: str
    channel: str
    bot: Annotated[str, Field(description="The agent that said it.")]
    at: datetime
    ago: Annotated[int, Field(description="In seconds.")]


class AlreadyTold(Model):
    told: bool
    matches: list[ToldView]


class Marked(Model):
    key: str


class AtAgent(Request):
    launch_id: str
    seconds: float
    """How recent a key must be."""


class Desk(Model):
    in_use: bool


class Desktop(Model):
    present: bool
    key_age: float | None
    """Since the last key at any of this host's agents. None if nobody is attached."""


class Notification(Request):
    title: str
    text: str
    urgent: bool


NOTIFY_PERSON = Operation(
    "notify_person", "notify", NotifyPerson, Notified,
    "Alert the owner, sparingly. needs_you: once a turn. done: for work they gave. reminder, digest: in a routine.",
    route="POST /api/notify", callers="agents",
)  # fmt: skip
TEST_CHANNELS = Operation(
    "test_channels", "notify", Nothing, Page[PostView], "Send a test alert through every channel.",
    route="POST /api/notify/test", timeout=60,
)  # fmt: skip
LIST_NOTICES = Operation(
    "list_notices", "notify", Paged, Page[NoticeView], "List past alerts, newest first, and what became of each.",
    route="GET /api/alerts/history",
)  # fmt: skip
TOLD_CHECK = Operation(
    "told_check", "notify", ToldCheck, AlreadyTold, "Whether the owner was already told this, by key or like words.",
    route="GET /api/told", callers="agents",
)  # fmt: skip
TOLD_MARK = Operation(
    "told_mark", "notify", ToldMark, Marked, "Record what you told the owner. Alerts record themselves.",
    route="POST /api/told", callers="agents",
)  # fmt: skip

IS_AT_DESK = Operation("is_at_desk", "terminal", AtAgent, Desk, "Whether a person is using an agent.", timeout=5)
STAYS_AT_DESK = Operation(
    "stays_at_desk", "terminal", AtAgent, Desk, "The same, answered when they leave or after a while.",
    timeout=DESK_WAIT_SECONDS + 10,
)  # fmt: skip
FIND_DESKTOP = Operation("find_desktop", "terminal", Nothing, Desktop, "Whether this host has a desktop.", timeout=5)
SHOW_ON_DESKTOP = Operation("show_on_desktop", "terminal", Notification, Nothing, "Show a notification.", timeout=15)
OWN_HOSTS = Operation("own_hosts", "router", Nothing, Page[str], "The ids of the hosts that did not have to join.")

TOOL_SETS: dict[str, dict[str, AnyOperation]] = {
    "notify": {"notify_person": NOTIFY_PERSON, "told_check": TOLD_CHECK, "told_mark": TOLD_MARK}
}
