import sqlalchemy as sa
from alembic import op

from shared.migrations import ROW_NUMBER

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    for name in ("config", "conversation", "troubles", "ask"):
        op.add_column("launch", sa.Column(name, sa.String))
    op.add_column("launch", sa.Column("resumed", sa.Boolean, nullable=False, server_default=sa.false()))
    op.add_column("launch", sa.Column("had_turn", sa.Boolean, nullable=False, server_default=sa.true()))
    op.create_table(
        "steer",
        sa.Column("message_id", sa.String, primary_key=True),
        sa.Column("launch_id", sa.String, nullable=False, index=True),
        sa.Column("outcome", sa.String, nullable=False),
        sa.Column("detail", sa.String, nullable=False),
        sa.Column("offered_at", sa.Float, nullable=False),
        sa.Column("text", sa.String),
    )
    op.create_table(
        "unsent",
        sa.Column("seq", ROW_NUMBER, primary_key=True),
        sa.Column("agent_id", sa.String, nullable=False),
        sa.Column("note", sa.String, nullable=False),
    )
    op.create_table("bookmark", sa.Column("agent_id", sa.String, primary_key=True), sa.Column("cursor", sa.String))
    op.create_table(
        "seen",
        sa.Column("key", sa.String, primary_key=True),
        sa.Column("at", sa.Float, nullable=False, index=True),
        sa.Column("tokens", sa.String),
    )
