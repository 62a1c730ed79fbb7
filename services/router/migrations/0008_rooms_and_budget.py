import sqlalchemy as sa
from alembic import op

from shared.migrations import ROW_NUMBER

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.add_column("agent", sa.Column("spent_until", sa.Float))
    op.add_column("agent", sa.Column("inbox_read", sa.BigInteger))
    op.create_table(
        "spending",
        sa.Column("agent_id", sa.String, primary_key=True),
        sa.Column("hour_began", sa.Float, nullable=False),
        sa.Column("hour_turns", sa.Integer, nullable=False),
        sa.Column("day_began", sa.Float, nullable=False),
        sa.Column("day_turns", sa.Integer, nullable=False),
        sa.Column("alerted", sa.Boolean, nullable=False),
    )
    op.create_table(
        "room",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("name", sa.String, nullable=False),
        sa.Column("slug", sa.String, nullable=False, index=True),
        sa.Column("members", sa.String, nullable=False),
        sa.Column("direct", sa.Boolean, nullable=False),
        sa.Column("last_post_at", sa.Float),
    )
    op.create_table(
        "post",
        sa.Column("seq", ROW_NUMBER, primary_key=True),
        sa.Column("id", sa.String, nullable=False, unique=True),
        sa.Column("room_id", sa.String, nullable=False),
        sa.Column("sender", sa.String, nullable=False),
        sa.Column("sender_name", sa.String, nullable=False),
        sa.Column("key", sa.String, nullable=False),
        sa.Column("text", sa.String, nullable=False),
        sa.Column("held", sa.Boolean, nullable=False),
        sa.Column("at", sa.Float, nullable=False),
        sa.Index("post_key", "sender", "key", unique=True),
        sa.Index("post_room", "room_id", "seq"),
    )
