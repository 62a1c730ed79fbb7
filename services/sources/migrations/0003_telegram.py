from typing import Any

import sqlalchemy as sa
from alembic import op

from shared.migrations import ROW_NUMBER

revision = "0003"
down_revision = "0002"


def _required(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name in names]


def _optional(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind) for name in names]


def upgrade() -> None:
    op.create_table(
        "telegram_link",
        sa.Column("id", sa.String, primary_key=True),
        *_required(sa.BigInteger, "bot_id"),
        *_required(sa.String, "bot"),
        *_required(sa.Boolean, "forum"),
        *_optional(sa.BigInteger, "user_id", "group_id"),
        *_optional(sa.String, "user_name", "group_title", "code_digest"),
        *_optional(sa.Float, "code_expires"),
    )
    op.create_table(
        "telegram_incoming",
        sa.Column("seq", ROW_NUMBER, primary_key=True),
        sa.Column("key", sa.String, nullable=False, unique=True),
        sa.Column("lane", sa.String, index=True),
        *_optional(sa.String, "agent_id", "said"),
        *_required(sa.Float, "at"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "telegram_told",
        sa.Column("id", sa.String, primary_key=True),
        *_required(sa.String, "agent_id", "state"),
        *_required(sa.BigInteger, "chat", "message_id"),
        *_optional(sa.BigInteger, "thread"),
        *_optional(sa.String, "why", "answer", "alert"),
        *_required(sa.Float, "at"),
        sa.Index("ix_telegram_told_state", "agent_id", "state", "at"),
    )
    op.create_table(
        "telegram_post",
        sa.Column("seq", ROW_NUMBER, primary_key=True),
        sa.Column("lane", sa.String, index=True),
        *_required(sa.String, "kind", "text"),
        *_optional(sa.String, "agent_id", "ask_id", "file_id"),
        *_optional(sa.BigInteger, "chat", "thread", "message_id"),
        *_required(sa.Boolean, "quiet"),
        *_optional(sa.JSON, "buttons"),
        *_required(sa.Float, "at"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "telegram_upload",
        sa.Column("id", sa.String, primary_key=True),
        *_required(sa.String, "name"),
        *_required(sa.LargeBinary, "data"),
    )
    op.create_table(
        "telegram_line",
        sa.Column("key", sa.String, primary_key=True),
        *_required(sa.String, "agent_id"),
        sa.Column("ask_id", sa.String, index=True),
        *_optional(sa.String, "text"),
        *_required(sa.Float, "at"),
    )
    op.create_table(
        "telegram_ask",
        sa.Column("id", sa.String, primary_key=True),
        *_required(sa.String, "agent_id"),
        *_required(sa.Boolean, "takes_text"),
        *_optional(sa.String, "outcome"),
        *_required(sa.Float, "at"),
    )
    op.create_table(
        "telegram_topic",
        sa.Column("agent_id", sa.String, primary_key=True),
        *_required(sa.BigInteger, "thread"),
        *_required(sa.String, "name"),
    )
