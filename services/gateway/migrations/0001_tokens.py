import sqlalchemy as sa
from alembic import op

from shared.migrations.outbox import create_outbox

revision = "0001"
down_revision = None


def upgrade() -> None:
    create_outbox()
    op.create_table(
        "token",
        sa.Column("digest", sa.String, primary_key=True),
        sa.Column("agent_id", sa.String, nullable=False, index=True),
        sa.Column("launch_id", sa.String),
        sa.Column("revoked_at", sa.Float),
    )
