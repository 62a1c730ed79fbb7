from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, JsonValue
from pydantic_core import PydanticCustomError

from shared.contracts.agents import RuntimeName
from shared.contracts.base import Model, Nothing, Operation, Page, Request
from shared.contracts.bots import BotSettings
from shared.contracts.github import GitHubSettings
from shared.contracts.google import GoogleSettings
from shared.contracts.hooks import HookSettings
from shared.contracts.ledger import LedgerSettings
from shared.contracts.memory import MemorySettings
from shared.contracts.notify import NotifySettings
from shared.contracts.routines import RoutineSettings
from shared.contracts.speech import SpeechSettings
from shared.contracts.subscriptions import SubscriptionSettings
from shared.contracts.telegram import TelegramSettings

CHANGED = "broadcast.settings"


def _words(value: object) -> object:
    if isinstance(value, str):
        value = value.replace(",", " ").split()
    return [str(word).lower() for word in value] if isinstance(value, list) else value


def _lower(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def _full_path(value: object) -> str:
    if not (isinstance(value, str) and value.strip().startswith(("/", "~/")) and value.strip().isprintable()):
        raise PydanticCustomError("path", "give a full path, or one that starts with ~/")
    return value.strip()


HostName = Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9._-]*$")]


class Settings(
    GoogleSettings,
    SubscriptionSettings,
    RoutineSettings,
    MemorySettings,
    BotSettings,
    TelegramSettings,
    SpeechSettings,
    NotifySettings,
    LedgerSettings,
    HookSettings,
    GitHubSettings,
):
    agents_carry_on: bool = Field(False, description="Tell a blocked agent to carry on once its limit has reset.")
    agents_default_runtime: RuntimeName = Field("claude", description="The runtime of a new agent.")
    budget_turns_per_day: int = Field(500, ge=1, description="Turns that no person started, per agent and day.")
    budget_turns_per_hour: int = Field(60, ge=1, description="Turns that no person started, per agent and hour.")
    gateway_allowed_hosts: Annotated[list[HostName], BeforeValidator(_words)] = Field(
        [], description="Host names, besides loopback, that requests may use, such as a proxy's."
    )
    hub_restart_on_upgrade: bool = Field(True, description="Restart onto a newly installed version, at a quiet moment.")
    messages_max_queue_depth: int = Field(
        10_000, ge=1, le=1_000_000, description="How many messages may wait for one agent."
    )
    messages_max_hops: int = Field(
        20, ge=1, le=1_000_000, description="How many messages agents may pass in a row with no file changed."
    )
    retention_days: float = Field(
        30, gt=0, le=36500, description="How long finished messages, timelines and events are kept."
    )
    rooms_max_hops: int = Field(6, ge=1, le=1_000_000, description="How many posts agents may pass in a row.")
    skills_store: Annotated[str, BeforeValidator(_full_path)] = Field(
        "~/skills", description="The folder of shared skills, on each host."
    )
    timing_confirm_timeout_seconds: float = Field(
        15, ge=0.5, le=3600, description="How long a paste may go unconfirmed before it is uncertain."
    )
    timing_grace_period_seconds: float = Field(
        0, ge=0, le=3600, description="An extra wait after a turn ends. Priority messages skip it."
    )
    timing_monitor_interval_seconds: float = Field(60, ge=0.01, le=3600, description="The time between safety sweeps.")
    timing_provider_retry_seconds: float = Field(
        300, ge=0, le=86400, description="How long a provider's error holds messages back."
    )
    timing_stale_threshold_seconds: float = Field(
        10, ge=0, le=3600, description="How long a hook's `busy` outranks a screen that is idle and still."
    )
    timing_stall_seconds: float = Field(
        900, ge=1, le=7 * 86400, description="How long an agent may be busy with no activity before you are told."
    )
    timing_start_timeout_seconds: float = Field(60, ge=1, le=120, description="How long an agent may be `starting`.")
    tmux_server: Annotated[Literal["private", "default"], BeforeValidator(_lower)] = Field(
        "private", description="Where agents are started: Backline's own tmux server, or your default one."
    )


class SettingView(Model):
    key: str
    value: JsonValue
    default: JsonValue
    description: str


class OneSetting(Request):
    key: Annotated[str, BeforeValidator(_lower), Field(max_length=100)]


class SetSetting(OneSetting):
    value: Annotated[JsonValue, Field(description="Null restores the default.")] = None


CURRENT_SETTINGS = Operation("current_settings", "router", Nothing, Settings, "Every setting's value.")
LIST_SETTINGS = Operation(
    "list_settings", "router", Nothing, Page[SettingView], "List the settings.",
    route="GET /api/settings", callers="agents",
)  # fmt: skip
GET_SETTING = Operation(
    "get_setting", "router", OneSetting, SettingView, "Read one setting.",
    route="GET /api/settings/{key}", callers="agents",
)  # fmt: skip
SET_SETTING = Operation(
    "set_setting", "router", SetSetting, SettingView, "Change a setting. It applies at once.",
    route="PUT /api/settings/{key}",
)  # fmt: skip
