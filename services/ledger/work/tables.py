"""A holder is an agent's id, a visitor's, or `owner`."""

from typing import Any

import sqlalchemy as sa
from sqlmodel import Field

from services.ledger.tables import LedgerTable

ACTIVE = sa.text("status = 'active'")
UNRELEASED = sa.text("released_at IS NULL")
# A folder's files are a range of this column, which holds only in the order of bytes.
PATH: Any = sa.String().with_variant(sa.String(collation="C"), "postgresql")


class Visitor(LedgerTable, table=True):
    id: str = Field(primary_key=True)
    process: dict[str, Any] = Field(sa_type=sa.JSON)
    host_id: str
    watched: bool
    name: str
    cwd: str
    ids: dict[str, Any] = Field(sa_type=sa.JSON)
    gone_at: float | None


class Session(LedgerTable, table=True):
    __table_args__ = (sa.Index("session_active", "holder", unique=True, sqlite_where=ACTIVE, postgresql_where=ACTIVE),)

    id: str = Field(primary_key=True)
    seq: int = Field(unique=True)
    holder: str = Field(index=True)
    name: str
    status: str
    launch_id: str | None
    host_id: str | None
    cwd: str | None
    worktree: str | None
    ids: dict[str, Any] = Field(sa_type=sa.JSON)
    tasks_created: int
    files_claimed: int
    opened_at: float
    ended_at: float | None
    receipt: str | None


class Overlook(LedgerTable, table=True):
    __table_args__ = (sa.Index("overlook_session", "session_id", "seq"),)

    id: str = Field(primary_key=True)
    seq: int = Field(unique=True)
    session_id: str
    posture: str
    note: str
    by: str
    at: float


class Notice(LedgerTable, table=True):
    id: str = Field(primary_key=True)
    holder: str = Field(index=True)
    text: str
    at: float


class Plan(LedgerTable, table=True):
    id: str = Field(primary_key=True)
    seq: int = Field(unique=True)
    title: str
    status: str
    cwd: str | None
    project: str | None
    review: str | None
    children: int
    created_at: float
    touched_at: float


class Task(LedgerTable, table=True):
    __table_args__ = (
        sa.Index("task_address", "plan_id", "address", unique=True),
        sa.Index("task_of_plan", "plan_id", "seq"),
        sa.Index("task_ready", "status", "waiting", "seq"),
        sa.Index("task_ready_in_plan", "plan_id", "status", "waiting", "seq"),
        sa.Index("task_siblings", "under", "status", "seq"),
        sa.Index("task_held", "session_id", "status"),
    )

    id: str = Field(primary_key=True)
    seq: int = Field(unique=True)
    plan_id: str
    under: str  # Its parent, or else its plan.
    address: str
    children: int
    goal: str
    status: str
    waiting: int  # How many of its dependencies are not completed.
    created_by: str
    owner: str | None
    session_id: str | None
    result: str | None
    abandon_reason: str | None
    notes: str
    issue_url: str | None = Field(index=True)
    since: float


class Dependency(LedgerTable, table=True):
    task_id: str = Field(primary_key=True)
    needs: str = Field(primary_key=True, index=True)


class Gate(LedgerTable, table=True):
    key: str = Field(primary_key=True)
    task_id: str
    failures: int
    notes: str  # What the gate last wrote into the task's notes.


class Claim(LedgerTable, table=True):
    __table_args__ = (
        sa.Index("claim_place", "host_id", "base", sqlite_where=UNRELEASED, postgresql_where=UNRELEASED),
        sa.Index("claim_session", "session_id", "seq"),
    )

    id: str = Field(primary_key=True)
    seq: int = Field(unique=True)
    session_id: str
    task_id: str | None = Field(index=True)
    host_id: str
    path: str
    base: str = Field(sa_type=PATH)
    worktree: str | None
    automatic: bool
    since: float
    lapses_at: float | None
    released_at: float | None


class Item(LedgerTable, table=True):
    id: str = Field(primary_key=True)
    seq: int = Field(unique=True)
    title: str
    status: str
    owner: str
    project: str
    due: str | None
    group: str
    links: list[str] = Field(sa_type=sa.JSON)
    notes: str
    plan_id: str | None
    origin: str | None  # A digest of where it stood in the list that it was imported from.
    at: float
    updated: float
    by: str
