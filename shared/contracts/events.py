"""What came in from outside, and what was done about it. GitHub is one source of these."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field, StringConstraints

from shared.contracts.base import WITHOUT_NUL, Model, Operation, Page, Paged, Request
from shared.contracts.messages import Outcome

EventOutcome = Literal["routed", "ignored", "checking", "held", "dropped"]
Filter = Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True, max_length=200, pattern=WITHOUT_NUL)]


class RecipientView(Model):
    agent: str
    why: str
    message: Annotated[str | None, Field(description="The message's id, once there is one.")]
    outcome: Outcome | None
    note: Annotated[str | None, Field(description="Why it has no message.")]


class EventView(Model):
    id: int
    source: str
    scope: Annotated[str, Field(description="For GitHub, the repository.")]
    subject: str
    kind: str
    actor: str
    url: str
    at: datetime
    received_at: datetime
    ways: Annotated[list[str], Field(description="Each way by which it arrived.")]
    outcome: EventOutcome
    reason: Annotated[str | None, Field(description="Why nobody got it.")]
    recipients: list[RecipientView]
    text: Annotated[str | None, Field(description="What is held. Only the owner is shown it.")]


class ListEvents(Paged):
    source: Filter | None = None
    scope: Filter | None = None
    outcome: EventOutcome | None = None


class OneEvent(Request):
    id: Annotated[int, Field(ge=0, lt=2**63)]


LIST_EVENTS = Operation(
    "list_events", "router", ListEvents, Page[EventView], "List events from outside, newest first, and who got each.",
    route="GET /api/events", callers="agents",
)  # fmt: skip
RELEASE_EVENT = Operation(
    "release_event", "router", OneEvent, EventView, "Let a held event through.", route="POST /api/events/{id}/release"
)
DROP_EVENT = Operation(
    "drop_event", "router", OneEvent, EventView, "Drop a held event.", route="POST /api/events/{id}/drop"
)
