"""Claims on files, and the board that joins them to sessions and tasks."""

from datetime import datetime
from typing import Annotated

from pydantic import BeforeValidator, Field, StringConstraints

from shared.contracts.base import Model, Nothing, Operation, Paged, Request
from shared.contracts.plans import TaskView
from shared.contracts.sessions import Answer, Id, Listing, Reading, SessionView

Path = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=1000, pattern=r"^[^\x00-\x1f]+$")
]
Paths = Annotated[
    list[Path],
    Field(min_length=1, max_length=1000),
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value),
]


class ClaimFiles(Request):
    paths: Paths
    task_id: Id | None = None


class ReleaseFiles(Request):
    paths: Paths | None = None
    task_id: Id | None = None


class ListClaims(Paged):
    session_id: Id | None = None
    task_id: Id | None = None


class ClaimView(Model):
    id: str
    path: str
    worktree: str | None
    holder: str
    session_id: str
    task_id: str | None
    automatic: bool
    since: datetime


class Collision(Model):
    path: Annotated[str, Field(description="Where the claims meet.")]
    holder: str
    session_id: str
    task_id: str | None
    goal: str | None
    since: datetime


class Claimed(Answer):
    id: Annotated[str, Field(description="The first claim's.")]
    items: list[ClaimView]
    collisions: list[Collision]


class Released(Answer):
    released: list[str]


class Contested(Model):
    path: str
    holders: list[str]


class Seat(SessionView):
    tasks: list[TaskView]
    files: Annotated[list[ClaimView], Field(description="The newest 50.")]
    file_count: int
    reading: Reading | None


class Board(Answer):
    sessions: list[Seat]
    orphaned: list[TaskView]
    collisions: list[Contested]


CLAIM_FILES = Operation(
    "claim_files", "ledger", ClaimFiles, Claimed, "Declare paths or globs that you will edit. Locks nothing.",
    route="POST /api/ledger/claims", callers="visitors",
)  # fmt: skip
RELEASE_FILES = Operation(
    "release_files", "ledger", ReleaseFiles, Released, "Release these claims, or all yours.",
    route="POST /api/ledger/claims/release", callers="visitors",
)  # fmt: skip
LIST_CLAIMS = Operation(
    "list_claims", "ledger", ListClaims, Listing[ClaimView], "List claims.",
    route="GET /api/ledger/claims", callers="visitors",
)  # fmt: skip
READ_BOARD = Operation(
    "board", "ledger", Nothing, Board, "Who holds which tasks and files.",
    route="GET /api/ledger/board", callers="visitors",
)  # fmt: skip
