"""The tables that every service's first revision creates."""

import sqlalchemy as sa
from alembic import op

from shared.migrations import ROW_NUMBER


def create_outbox() -> None:
    op.create_table(
        "outbox",
        sa.Column("seq", ROW_NUMBER, primary_key=True),
        sa.Column("id", sa.String, nullable=False, unique=True),
        sa.Column("consumer", sa.String, nullable=False),
        sa.Column("kind", sa.String, nullable=False),
        sa.Column("data", sa.String, nullable=False),
    )
    op.create_table(
        "applied", sa.Column("source", sa.String, primary_key=True), sa.Column("event_id", sa.String, nullable=False)
    )
    op.create_table(
        "set_aside",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("kind", sa.String, nullable=False),
        sa.Column("data", sa.String, nullable=False),
        sa.Column("host_id", sa.String),
        sa.Column("error", sa.String, nullable=False),
        sa.Column("at", sa.Float, nullable=False),
    )
