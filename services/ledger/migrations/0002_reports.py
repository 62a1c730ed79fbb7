import sqlalchemy as sa
from alembic import op

from shared.migrations import ROW_NUMBER

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "report",
        sa.Column("seq", ROW_NUMBER, primary_key=True),
        sa.Column("id", sa.String, nullable=False),
        sa.Column("agent_id", sa.String, nullable=False),
        sa.Column("goal", sa.String, nullable=False),
        sa.Column("done", sa.String, nullable=False),
        sa.Column("blockers", sa.String, nullable=False),
        sa.Column("next", sa.String, nullable=False),
        sa.Column("at", sa.Float, nullable=False, index=True),
    )
    op.create_index("report_by_agent", "report", ["agent_id", "seq"])
