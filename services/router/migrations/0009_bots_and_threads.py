import sqlalchemy as sa
from alembic import op

from shared.migrations import ROW_NUMBER

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.create_table(
        "sleeper",
        sa.Column("agent_id", sa.String, primary_key=True),
        sa.Column("maker_id", sa.String, index=True),
        sa.Column("depth", sa.Integer, nullable=False),
        *(sa.Column(name, sa.Boolean, nullable=False) for name in ("wanted", "crashed", "archived", "removing")),
        *(sa.Column(name, sa.Float) for name in ("stopped_at", "idle_since")),
        *(sa.Column(name, sa.String) for name in ("summary", "ending")),
        sa.Column("active_at", sa.Float, nullable=False),
    )
    op.create_table("bot", sa.Column("agent_id", sa.String, primary_key=True))
    op.create_table(
        "thread",
        sa.Column("agent_id", sa.String, primary_key=True),
        sa.Column("key", sa.String, nullable=False, index=True),
        *(sa.Column(name, sa.String, nullable=False) for name in ("kind", "title", "opening", "checkout")),
        *(sa.Column(name, sa.String) for name in ("branch", "worktree", "routine", "parent_id", "last_message_id")),
        *(sa.Column(name, sa.Boolean, nullable=False) for name in ("merged", "pinned", "reports", "hushed")),
        sa.Column("for_person", sa.Boolean, nullable=False),
        sa.Column("streak", sa.Integer, nullable=False),
        *(sa.Column(name, sa.Float, nullable=False) for name in ("turn_ended_at", "created_at")),
    )
    op.create_table(
        "project",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("slug", sa.String, nullable=False, unique=True),
        *(sa.Column(name, sa.String, nullable=False) for name in ("name", "host_id", "dir")),
        sa.Column("created_at", sa.Float, nullable=False),
    )
    op.create_table(
        "projectrequest",
        sa.Column("id", sa.String, primary_key=True),
        *(sa.Column(name, sa.String, nullable=False) for name in ("agent_id", "host_id", "dir")),
        sa.Column("name", sa.String),
        sa.Column("approved", sa.Boolean, nullable=False),
    )
    op.create_table(
        "projectleave",
        sa.Column("agent_id", sa.String, primary_key=True),
        sa.Column("conversation", sa.String, nullable=False),
    )
    op.create_table(
        "handover",
        sa.Column("id", ROW_NUMBER, primary_key=True),
        *(sa.Column(name, sa.String, nullable=False, index=True) for name in ("agent_id", "key")),
        sa.Column("text", sa.String),
        sa.Column("at", sa.Float, nullable=False),
    )
    op.create_table("reader", sa.Column("key", sa.String, primary_key=True), sa.Column("at", sa.Float, nullable=False))
    op.create_table(
        "unsettled", sa.Column("agent_id", sa.String, primary_key=True), sa.Column("ending", sa.String, nullable=False)
    )
