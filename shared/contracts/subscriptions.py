"""What an agent wants to hear of: a source, a filter in that source's own language, and a priority."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, StringConstraints

from shared.contracts.agents import Name, OneAgent
from shared.contracts.base import Event, Model, Operation, Page, Request, SettingsPart

Word = Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True, max_length=320, pattern=r"^[^\x00]*$")]
Filter = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=2000, pattern=r"^[^\x00-\x1f]*$")
]
Priority = Annotated[Literal["normal", "high"], BeforeValidator(lambda value: str(value).strip().lower())]


def listed(value: object) -> object:
    """A list may also be given as one string, with commas."""
    return [part.strip() for part in value.split(",") if part.strip()] if isinstance(value, str) else value


class SubscriptionSettings(SettingsPart):
    feeds_private_hosts: Annotated[list[Word], BeforeValidator(listed)] = Field(
        [], description="Hosts that a feed may be fetched from although their address is not public."
    )
    sources_poll_interval_seconds: float = Field(
        60, ge=0.05, le=86400, description="The time between polls of each mailbox and feed."
    )


class Subscribe(OneAgent):
    source: Annotated[Word, Field(description="`gmail` or `feed`.")]
    filter: Annotated[Filter, Field(description="A Gmail query, or a feed's address.")]
    priority: Priority = "normal"
    account: Annotated[Word | None, Field(description="For Gmail. Left out: the default.")] = None


class Unsubscribe(OneAgent):
    source: Annotated[Word, Field(description="A source, or one subscription's id.")]
    filter: Annotated[Filter | None, Field(description="Left out: all of that source.")] = None


class ListSubscriptions(Request):
    agent: Name | None = None


class SubscriptionView(Model):
    id: str
    agent: str
    source: str
    scope: Annotated[str, Field(description="The mailbox or the feed.")]
    filter: str
    priority: str
    created_at: datetime
    trouble: Annotated[str | None, Field(description="Why its last poll failed.")]


class Match(Model):
    id: str
    line: str
    url: str
    at: float


class Matched(Event):
    """Items that this agent has not heard of."""

    consumer = "router"
    agent_id: str
    source: str
    scope: str
    heading: str
    high: bool
    items: list[Match]


SUBSCRIBE = Operation(
    "subscribe", "sources", Subscribe, SubscriptionView, "Hear of new mail or feed entries.",
    route="POST /api/agents/{name}/subscriptions", callers="agents", timeout=60,
)  # fmt: skip
UNSUBSCRIBE = Operation(
    "unsubscribe", "sources", Unsubscribe, Page[SubscriptionView], "End subscriptions, and list those that ended.",
    route="DELETE /api/agents/{name}/subscriptions", callers="agents",
)  # fmt: skip
LIST_SUBSCRIPTIONS = Operation(
    "list_subscriptions", "sources", ListSubscriptions, Page[SubscriptionView],
    "List subscriptions. An agent sees its own.", route="GET /api/subscriptions", callers="agents",
)  # fmt: skip
