import sqlalchemy as sa
from alembic import op

from shared.migrations import ROW_NUMBER

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "ask",
        sa.Column("seq", ROW_NUMBER, primary_key=True),
        sa.Column("id", sa.String, nullable=False, unique=True),
        sa.Column("agent_id", sa.String, nullable=False, index=True),
        sa.Column("agent_name", sa.String, nullable=False),
        sa.Column("host_id", sa.String, nullable=False),
        sa.Column("launch_id", sa.String, nullable=False),
        sa.Column("asked", sa.String, nullable=False),
        sa.Column("opened_at", sa.Float, nullable=False),
        sa.Column("closed_at", sa.Float, index=True),
        sa.Column("outcome", sa.String),
    )
