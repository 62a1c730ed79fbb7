"""The ledger's sessions: who is working, and how each of their ids is known."""

from datetime import datetime
from typing import Annotated, Generic, Literal

from pydantic import Field, StringConstraints

from shared.contracts.agents import Directory
from shared.contracts.base import WITHOUT_NUL, Item, Model, Nothing, Operation, Page, Paged, Request
from shared.contracts.presence import Process

Id = Annotated[str, StringConstraints(strip_whitespace=True, max_length=200, pattern=WITHOUT_NUL)]
Line = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=500, pattern=WITHOUT_NUL)]
Text = Annotated[str, StringConstraints(strip_whitespace=True, max_length=20_000, pattern=WITHOUT_NUL)]
Evidence = Literal["self", "presence", "ppid-walk", "lockfile"]
SessionStatus = Literal["active", "completed", "reaped"]


class Answer(Model):
    notices: list[str] = Field(
        default_factory=list,
        exclude_if=lambda notices: not notices,
        description="For a caller that has no terminal to be told in. Each comes once.",
    )


class Listing(Answer, Page[Item], Generic[Item]):
    pass


class Known(Request):
    value: Annotated[str, Field(max_length=4096, pattern=WITHOUT_NUL)]
    evidence: Evidence


class Introduction(Process):
    cwd: Directory
    ids: Annotated[dict[Line, Known], Field(max_length=20)] = Field(default_factory=dict)


class Introduced(Model):
    watched: Annotated[bool, Field(description="A host's terminal will see this process end.")]


class Receipt(Model):
    seconds: float
    tasks_created: int
    tasks_completed: int
    tasks_abandoned: int
    tasks_still_active: int
    files_claimed: int


class SessionView(Answer):
    id: str
    name: str
    kind: Literal["agent", "visitor", "owner"]
    status: SessionStatus
    cwd: str | None
    ids: dict[str, Known]
    opened_at: datetime
    ended_at: datetime | None
    receipt: Receipt | None


class One(Request):
    id: Id


class CloseSession(Request):
    id: Id | None = None


class ListSessions(Paged):
    status: SessionStatus | None = None


class Overlook(Request):
    session_id: Id
    posture: Line
    note: Text = ""


class Reading(Answer):
    id: str
    session_id: str
    posture: str
    note: str
    by: str
    at: datetime


class ListReadings(Paged):
    session_id: Id


INTRODUCE = Operation(
    "introduce", "ledger", Introduction, Introduced, "Say which process holds a visitor's token.",
    route="PUT /api/ledger/visitors/me", callers="visitors",
)  # fmt: skip
LEAVE = Operation(
    "leave", "ledger", Nothing, Nothing, "Say that this visitor's process is ending.",
    route="DELETE /api/ledger/visitors/me", callers="visitors",
)  # fmt: skip
OPEN_SESSION = Operation(
    "open_session", "ledger", Nothing, SessionView, "Open your ledger session, or get it.",
    route="POST /api/ledger/sessions", callers="visitors",
)  # fmt: skip
CLOSE_SESSION = Operation(
    "close_session", "ledger", CloseSession, SessionView, "Close it. Changes no task.",
    route="POST /api/ledger/sessions/close", callers="visitors",
)  # fmt: skip
LIST_SESSIONS = Operation(
    "list_sessions", "ledger", ListSessions, Listing[SessionView], "List sessions, newest first.",
    route="GET /api/ledger/sessions", callers="visitors",
)  # fmt: skip
GET_SESSION = Operation(
    "get_session", "ledger", One, SessionView, "Read a session and its receipt.",
    route="GET /api/ledger/sessions/{id}", callers="visitors",
)  # fmt: skip
OVERLOOK = Operation(
    "overlook", "ledger", Overlook, Reading, "Record how a session is doing.",
    route="POST /api/ledger/sessions/{session_id}/readings", callers="visitors",
)  # fmt: skip
LIST_READINGS = Operation(
    "list_readings", "ledger", ListReadings, Listing[Reading], "List a session's overlook readings.",
    route="GET /api/ledger/sessions/{session_id}/readings", callers="visitors",
)  # fmt: skip
