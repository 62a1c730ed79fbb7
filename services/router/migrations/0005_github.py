from typing import Any

import sqlalchemy as sa
from alembic import op

from shared.migrations import ROW_NUMBER

revision = "0005"
down_revision = "0004"


def _required(kind: Any, *names: str, index: bool = False) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False, index=index) for name in names]


def _optional(*names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, sa.String) for name in names]


def _keyed(table: str, key: str, *columns: sa.Column[Any]) -> None:
    op.create_table(table, sa.Column(key, sa.String, primary_key=True), *columns)


def upgrade() -> None:
    op.create_table(
        "source_event",
        sa.Column("id", ROW_NUMBER, primary_key=True),
        *_required(sa.String, "source", "scope", "subject", "kind", "actor", "url", "outcome", "data"),
        *_required(sa.String, "thread", index=True),
        *_required(sa.Float, "at", "received_at"),
        *_required(sa.JSON, "ways"),
        *_optional("reason", "held_text"),
        sa.Index("source_event_scope", "scope", "id"),
        sa.Index("source_event_outcome", "outcome", "id"),
        sqlite_autoincrement=True,
    )
    _keyed("event_key", "key", *_required(sa.BigInteger, "event_id", index=True))
    op.create_table(
        "recipient",
        sa.Column("id", ROW_NUMBER, primary_key=True),
        *_required(sa.BigInteger, "event_id", index=True),
        *_required(sa.String, "agent_id", "agent_name", "why"),
        *_optional("message_id", "note"),
    )
    _keyed("repo_name", "name", *_required(sa.String, "repo_id", index=True))
    _keyed(
        "known_issue",
        "key",
        *_required(sa.BigInteger, "github_id", index=True),
        *_required(sa.BigInteger, "number"),
        *_required(sa.String, "repo", "repo_id", "url", "opener"),
        *_required(sa.Boolean, "is_pull", "open"),
        *_required(sa.JSON, "labels", "named"),
        *_optional("admitted", "title", "body"),
        *_required(sa.Float, "created_at", "updated_at", "heard_at"),
    )
    _keyed(
        "work",
        "key",
        *_required(sa.String, "issue_key", index=True),
        *_required(sa.String, "agent_id", "state"),
        *_required(sa.Boolean, "as_owner"),
        *_required(sa.Integer, "rank", "hop"),
        *_required(sa.Float, "created_at"),
        *_required(sa.BigInteger, "number", "event_id"),
        *_optional("author_id", "message_id"),
    )
    op.create_index("work_queue", "work", ["agent_id", "state", "rank", "created_at", "number"])
    _keyed("link", "key", *_required(sa.BigInteger, "waiter", "blocker", index=True), *_required(sa.Boolean, "open"))
    _keyed("push_access", "key", sa.Column("push", sa.Boolean), *_required(sa.Float, "asked_at"))
    _keyed(
        "issue_write",
        "id",
        *_required(sa.String, "digest", "change", "state"),
        *_required(sa.String, "subject", index=True),
        *_required(sa.JSON, "expected"),
        *_required(sa.Integer, "hop"),
        *_optional("agent_id", "result"),
        *_required(sa.Float, "at"),
    )
