import sqlalchemy as sa
from alembic import op

from shared.migrations.team import create_team

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    create_team()
    op.create_table(
        "hook",
        sa.Column("id", sa.String, primary_key=True),
        *(sa.Column(name, sa.String, nullable=False) for name in ("name", "agent_id", "serial", "made_with")),
        sa.Column("token_serial", sa.String),
        sa.Column("calls", sa.Integer, nullable=False),
        sa.Column("created_at", sa.Float, nullable=False),
        sa.Column("called_at", sa.Float),
        sa.Column("tested_at", sa.Float),
    )
    op.create_table(
        "accepted", sa.Column("key", sa.String, primary_key=True), sa.Column("at", sa.Float, nullable=False, index=True)
    )
