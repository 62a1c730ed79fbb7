from datetime import datetime
from typing import Literal

from pydantic import Field

from shared.contracts.base import Event, Model, Operation, Page, Paged

AlertKind = Literal[
    "dead_agent",
    "uncertain_delivery",
    "failed_delivery",
    "unrecognised",
    "stalled",
    "held_message",
    "hop_limit",
    "held_event",
    "held_post",
    "over_budget",
    "kept_worktree",
    "sign_in",
    "uncertain_send",
]


class AlertRaised(Event):
    consumer = "notify"
    key: str
    """Raising a key again does nothing."""
    kind: AlertKind
    agent_id: str
    text: str
    at: float


class AlertsCleared(Event):
    consumer = "notify"
    agent_id: str
    kinds: list[AlertKind]
    keys: list[str] = Field(default_factory=list)
    """If any are given, just these are cleared, whatever their agent and kind."""


class AlertView(Model):
    id: int
    kind: AlertKind
    agent_id: str
    text: str
    raised_at: datetime


LIST_ALERTS = Operation(
    "list_alerts", "notify", Paged, Page[AlertView], "List what still needs the owner.",
    route="GET /api/alerts", callers="agents",
)  # fmt: skip
