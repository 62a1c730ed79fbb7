import sqlalchemy as sa
from alembic import op

from shared.migrations import ROW_NUMBER
from shared.migrations.outbox import create_outbox

revision = "0001"
down_revision = None


def upgrade() -> None:
    create_outbox()
    op.create_table(
        "host",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("name", sa.String, nullable=False),
        sa.Column("started_at", sa.Float, nullable=False),
        sa.Column("joins", sa.Boolean, nullable=False),
        sa.Column("serial", sa.String),
        sa.Column("invite_id", sa.String),
        sa.Column("invited_at", sa.Float),
    )
    op.create_table(
        "agent",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("name", sa.String, nullable=False),
        sa.Column("name_key", sa.String, nullable=False, unique=True),
        sa.Column("host_id", sa.String, nullable=False),
        sa.Column("dir", sa.String, nullable=False),
        sa.Column("runtime", sa.String, nullable=False),
        sa.Column("repo", sa.String),
        sa.Column("watches", sa.JSON, nullable=False),
        sa.Column("inbox_only", sa.Boolean, nullable=False),
        sa.Column("launch_id", sa.String),
        sa.Column("tmux_socket", sa.String),
        sa.Column("pane", sa.String),
        sa.Column("condition", sa.String, nullable=False),
        sa.Column("status", sa.String, nullable=False),
        sa.Column("waiting", sa.Integer, nullable=False),
        sa.Column("offered_id", sa.String),
        sa.Column("held_by", sa.String),
    )
    op.create_table(
        "message",
        sa.Column("seq", ROW_NUMBER, primary_key=True),
        sa.Column("id", sa.String, nullable=False, unique=True),
        sa.Column("agent_id", sa.String, nullable=False),
        sa.Column("agent_name", sa.String, nullable=False),
        sa.Column("sender", sa.String, nullable=False),
        sa.Column("sender_name", sa.String, nullable=False),
        sa.Column("key", sa.String, nullable=False),
        sa.Column("digest", sa.String, nullable=False),
        sa.Column("same_as", sa.String),
        sa.Column("rank", sa.Integer, nullable=False),
        sa.Column("preview", sa.String, nullable=False),
        sa.Column("outcome", sa.String, nullable=False),
        sa.Column("detail", sa.String),
        sa.Column("attempt", sa.Integer, nullable=False),
        sa.Column("steps", sa.JSON, nullable=False),
        sa.Column("created_at", sa.Float, nullable=False),
        sa.Column("expires_in", sa.Float),
        sa.Column("expires_at", sa.Float),
        sa.Column("finished_at", sa.Float),
    )
    op.create_index("message_key", "message", ["sender", "key"], unique=True)
    waiting = sa.text("finished_at IS NULL")
    for name, columns in {
        "message_queue": ["agent_id", "rank", "seq"],
        "message_twin": ["digest"],
        "message_expiry": ["expires_at"],
    }.items():
        op.create_index(name, "message", columns, sqlite_where=waiting, postgresql_where=waiting)
    op.create_table("body", sa.Column("id", sa.String, primary_key=True), sa.Column("text", sa.String, nullable=False))
    op.create_table(
        "feed",
        sa.Column("id", ROW_NUMBER, primary_key=True),
        sa.Column("at", sa.Float, nullable=False),
        sa.Column("kind", sa.String, nullable=False),
        sa.Column("agent_id", sa.String, nullable=False),
        sa.Column("agent_name", sa.String, nullable=False),
        sa.Column("message_id", sa.String),
        sa.Column("detail", sa.String),
        sqlite_autoincrement=True,
    )
    op.create_index("feed_agent", "feed", ["agent_id", "kind", "at"])
    op.create_table(
        "setting", sa.Column("key", sa.String, primary_key=True), sa.Column("value", sa.String, nullable=False)
    )
    op.create_table(
        "counter", sa.Column("name", sa.String, primary_key=True), sa.Column("value", sa.BigInteger, nullable=False)
    )
