import sqlalchemy as sa
from alembic import op

from shared.migrations import ROW_NUMBER

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("ask", sa.Column("answer_to", sa.String))
    op.create_table(
        "episode", sa.Column("agent_id", sa.String, primary_key=True), sa.Column("memory", sa.String, nullable=False)
    )
    op.create_table(
        "notice",
        sa.Column("seq", ROW_NUMBER, primary_key=True),
        sa.Column("id", sa.String, nullable=False, unique=True),
        sa.Column("key", sa.String, nullable=False),
        sa.Column("kind", sa.String, nullable=False),
        sa.Column("agent_id", sa.String),
        sa.Column("host_id", sa.String),
        sa.Column("name", sa.String, nullable=False),
        sa.Column("title", sa.String, nullable=False),
        sa.Column("text", sa.String, nullable=False),
        sa.Column("turn_state", sa.String, nullable=False),
        sa.Column("reason", sa.String, nullable=False),
        sa.Column("message_id", sa.String),
        sa.Column("ask_id", sa.String),
        sa.Column("alert_key", sa.String),
        sa.Column("at", sa.Float, nullable=False, index=True),
        sa.Column("state", sa.String, nullable=False, index=True),
        sa.Column("released_at", sa.Float, index=True),
    )
    op.create_table(
        "post",
        sa.Column("seq", ROW_NUMBER, primary_key=True),
        sa.Column("notice_id", sa.String, nullable=False, index=True),
        sa.Column("channel", sa.String, nullable=False),
        sa.Column("target", sa.String, nullable=False),
        sa.Column("at", sa.Float, nullable=False),
        sa.Column("state", sa.String, nullable=False),
        sa.Column("detail", sa.String),
    )
    op.create_index("post_by_lane", "post", ["state", "channel", "target", "seq"])
    op.create_table(
        "told",
        sa.Column("seq", ROW_NUMBER, primary_key=True),
        sa.Column("key", sa.String, nullable=False),
        sa.Column("text", sa.String, nullable=False),
        sa.Column("channel", sa.String, nullable=False),
        sa.Column("agent_id", sa.String),
        sa.Column("at", sa.Float, nullable=False),
    )
