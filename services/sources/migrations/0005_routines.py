import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.create_table(
        "routine",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("agent_id", sa.String, nullable=False),
        sa.Column("name", sa.String, nullable=False),
        sa.Column("name_key", sa.String, nullable=False),
        sa.Column("text", sa.String, nullable=False),
        sa.Column("reminder", sa.Boolean, nullable=False),
        sa.Column("cron", sa.String),
        sa.Column("once_at", sa.Float),
        sa.Column("tz", sa.String, nullable=False),
        sa.Column("zone", sa.String, nullable=False),
        sa.Column("since", sa.Float, nullable=False),
        sa.Column("slot", sa.String),
        sa.Column("paused_by", sa.String),
        sa.Column("next_at", sa.Float, index=True),
        sa.Column("last_at", sa.Float),
        sa.Column("done_at", sa.Float),
        sa.Column("runs", sa.Integer, nullable=False),
    )
    op.create_index("routine_by_name", "routine", ["agent_id", "name_key"], unique=True)
    op.create_table(
        "zoneask",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("agent_id", sa.String, nullable=False),
        sa.Column("tz", sa.String, nullable=False),
    )
