"""An agent's own account of its progress."""

from datetime import datetime
from typing import Annotated

from pydantic import Field, StringConstraints

from shared.contracts.agents import Name
from shared.contracts.base import WITHOUT_NUL, AnyOperation, Event, Model, Operation, Page, Paged, Request

GOAL_CHARACTERS = 200
PART_CHARACTERS = 600

Part = Annotated[str, StringConstraints(strip_whitespace=True, max_length=PART_CHARACTERS, pattern=WITHOUT_NUL)]


class PostReport(Request):
    goal: Annotated[
        str, StringConstraints(strip_whitespace=True, min_length=1, max_length=GOAL_CHARACTERS, pattern=WITHOUT_NUL)
    ]
    done: Part = ""
    blockers: Part = ""
    next: Part = ""


class ReportView(Model):
    id: str
    goal: str
    done: str
    blockers: str
    next: str
    at: datetime
    age_seconds: int


class Update(Model):
    agent: str
    agent_id: str
    report: Annotated[ReportView | None, Field(description="Null if it has never reported.")]


class Reported(Model):
    id: str


class ListUpdates(Paged):
    agent: Annotated[Name | None, Field(description="This agent's reports, newest first.")] = None


class ReportPosted(Event):
    consumer = "sources"
    id: str
    agent_id: str
    text: str
    """Markdown."""
    at: float


POST_REPORT = Operation(
    "post_report", "ledger", PostReport, Reported,
    f"Post your progress at a milestone. goal: up to {GOAL_CHARACTERS} characters; the others {PART_CHARACTERS}.",
    route="POST /api/reports", callers="agents",
)  # fmt: skip
LIST_UPDATES = Operation(
    "list_updates", "ledger", ListUpdates, Page[Update], "Each agent's latest progress report.",
    route="GET /api/updates", callers="agents",
)  # fmt: skip

TOOL_SETS: dict[str, dict[str, AnyOperation]] = {"reports": {"report": POST_REPORT, "updates": LIST_UPDATES}}
