"""What each agent has said and done, its screen, and the tokens it has used."""

from datetime import date, datetime
from typing import Annotated, Literal

from pydantic import Field

from shared.contracts.agents import Name, OneAgent
from shared.contracts.base import WITHOUT_NUL, Model, Operation, Page, Paged, Request
from shared.contracts.messages import MessageId, Outcome

EntryKind = Literal["prompt", "steer", "inbox", "reply", "no_reply", "tool", "ask", "answer", "reminder"]


class Entry(Model):
    id: int
    at: datetime
    kind: EntryKind
    text: str
    ref: Annotated[str | None, Field(description="The id of the message or ask that it belongs to.")]


class ReadTimeline(Paged, OneAgent):
    search: Annotated[str, Field(max_length=500, pattern=WITHOUT_NUL, description="Words that must all occur.")] = ""
    kind: EntryKind | None = None
    latest: Annotated[bool, Field(description="Give the last `limit` entries, not the first.")] = False
    wait: Annotated[float, Field(ge=0, le=60, description="Seconds to wait if there are none.")] = 0


class Timeline(Page[Entry]):
    end: Annotated[str, Field(description="Pass it as `after` to get what comes later.")]


class AwaitReply(Request):
    id: MessageId
    wait: Annotated[float, Field(ge=0, le=60, description="Seconds to wait for it.")] = 0


class Reply(Model):
    id: str
    outcome: Outcome
    reply: str | None = None
    why_not: Annotated[str | None, Field(description="Why no reply will come. With neither, ask again.")] = None


class Peek(Model):
    rows: list[str]


class Tokens(Model):
    input: Annotated[int, Field(ge=0, lt=2**48, description="Not counting `cached`.")] = 0
    cached: Annotated[int, Field(ge=0, lt=2**48)] = 0
    output: Annotated[int, Field(ge=0, lt=2**48)] = 0


class UsageView(Tokens):
    agent: str
    day: Annotated[date, Field(description="In the time zone of the agent's host.")]


class ReadUsage(Paged):
    agent: Name | None = None
    days: Annotated[int, Field(ge=1, le=36500, description="How many days back, today included.")] = 7


READ_TIMELINE = Operation(
    "read_timeline", "router", ReadTimeline, Timeline,
    "Read or search an agent's prompts, replies, tool calls and asks; an agent, only its own.",
    route="GET /api/agents/{name}/timeline", callers="agents", timeout=120,
)  # fmt: skip
AWAIT_REPLY = Operation(
    "await_reply", "router", AwaitReply, Reply, "The reply that ended this message's turn.",
    route="GET /api/messages/{id}/reply", callers="agents", timeout=70,
)  # fmt: skip
PEEK = Operation(
    "peek", "router", OneAgent, Peek, "Read an agent's screen; an agent, only its own.",
    route="GET /api/agents/{name}/screen", callers="agents",
)  # fmt: skip
READ_USAGE = Operation(
    "read_usage", "router", ReadUsage, Page[UsageView], "Tokens per agent and day.",
    route="GET /api/usage", callers="agents",
)  # fmt: skip
