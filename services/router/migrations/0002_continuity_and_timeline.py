import sqlalchemy as sa
from alembic import op

from shared.migrations import ROW_NUMBER

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    no_options = '{"model":null,"effort":null,"permission_mode":null,"args":[],"profile":null}'
    for column in (
        sa.Column("tags", sa.JSON, nullable=False, server_default="[]"),
        sa.Column("options", sa.String, nullable=False, server_default=no_options),
        sa.Column("paused", sa.Boolean, nullable=False, server_default=sa.false()),
        sa.Column("conversation", sa.String),
        sa.Column("resumed", sa.Boolean, nullable=False, server_default=sa.false()),
        sa.Column("carried_on_at", sa.Float),
        sa.Column("was_running", sa.Boolean, nullable=False, server_default=sa.false()),
        sa.Column("restart_after", sa.Float),
        sa.Column("restart_at", sa.Float),
    ):
        op.add_column("agent", column)
    steering = sa.text("outcome = 'offered'")
    op.create_index("message_steering", "message", ["agent_id"], sqlite_where=steering, postgresql_where=steering)
    op.create_table(
        "entry",
        sa.Column("id", ROW_NUMBER, primary_key=True),
        sa.Column("agent_id", sa.String, nullable=False),
        sa.Column("at", sa.Float, nullable=False),
        sa.Column("kind", sa.String, nullable=False),
        sa.Column("text", sa.String, nullable=False),
        sa.Column("ref", sa.String, index=True),
        sqlite_autoincrement=True,
    )
    op.create_index("entry_agent", "entry", ["agent_id", "id"])
    op.create_table(
        "usage",
        sa.Column("key", sa.String, primary_key=True),
        sa.Column("agent_id", sa.String, nullable=False),
        sa.Column("agent_name", sa.String, nullable=False),
        sa.Column("day", sa.String, nullable=False),
        *(sa.Column(kind, sa.BigInteger, nullable=False) for kind in ("input", "cached", "output")),
    )
