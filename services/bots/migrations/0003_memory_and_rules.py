import sqlalchemy as sa
from alembic import op

from shared.migrations import ROW_NUMBER

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "memory",
        sa.Column("place", ROW_NUMBER, primary_key=True, autoincrement=False),
        sa.Column("id", sa.String, nullable=False),
        sa.Column("agent_id", sa.String, nullable=False),
        sa.Column("key", sa.String, nullable=False),
        sa.Column("kind", sa.String, nullable=False),
        sa.Column("text", sa.String, nullable=False),
        sa.Column("tags", sa.JSON, nullable=False),
        sa.Column("updated_at", sa.Float, nullable=False),
        sa.Column("terms", sa.String, nullable=False),
    )
    op.create_index("memory_by_key", "memory", ["agent_id", "key"], unique=True)
    op.create_index("memory_in_order", "memory", ["agent_id", "place"])
    op.create_table(
        "rule",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("text", sa.String, nullable=False),
        sa.Column("agent_id", sa.String),
        sa.Column("project", sa.String),
        sa.Column("tools", sa.JSON, nullable=False),
        sa.Column("enforce", sa.Boolean, nullable=False),
        sa.Column("word", sa.String, nullable=False),
        sa.Column("inherit", sa.Boolean, nullable=False),
        sa.Column("on", sa.Boolean, nullable=False),
        sa.Column("at", sa.Float, nullable=False),
    )
