import sqlalchemy as sa
from alembic import op

from shared.migrations import ROW_NUMBER

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.create_table(
        "unbatched",
        sa.Column("seq", ROW_NUMBER, primary_key=True),
        sa.Column("agent_id", sa.String, nullable=False, index=True),
        *(sa.Column(name, sa.String, nullable=False) for name in ("sender", "heading", "line")),
        sa.Column("event_id", ROW_NUMBER, nullable=False),
    )
    op.create_table(
        "granted_sets", sa.Column("agent_id", sa.String, primary_key=True), sa.Column("sets", sa.String, nullable=False)
    )
