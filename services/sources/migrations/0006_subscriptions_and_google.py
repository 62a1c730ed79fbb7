from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def _texts(*names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, sa.String, nullable=False) for name in names]


def upgrade() -> None:
    op.create_table(
        "subscription",
        sa.Column("id", sa.String, primary_key=True),
        *_texts("agent_id", "source", "scope", "filter", "priority"),
        sa.Column("by_owner", sa.Boolean, nullable=False),
        sa.Column("created_at", sa.Float, nullable=False),
        sa.Column("cursor", sa.JSON, nullable=False),
        sa.Column("trouble", sa.String),
    )
    op.create_table(
        "announced",
        *(sa.Column(name, sa.String, primary_key=True) for name in ("agent_id", "item_id", "scope")),
        sa.Column("at", sa.Float, nullable=False, index=True),
    )
    op.create_table("google_signature", sa.Column("address", sa.String, primary_key=True), *_texts("text"))
    op.create_table(
        "google_grant", sa.Column("agent_id", sa.String, primary_key=True), sa.Column("tools", sa.JSON, nullable=False)
    )
    op.create_table(
        "google_action",
        sa.Column("id", sa.String, primary_key=True),
        *_texts("agent_id", "account", "kind", "title", "digest", "outcome", "detail"),
        sa.Column("arguments", sa.JSON, nullable=False),
        sa.Column("at", sa.Float, nullable=False),
    )
    op.create_table(
        "google_letter", sa.Column("id", sa.String, primary_key=True), sa.Column("raw", sa.LargeBinary, nullable=False)
    )
