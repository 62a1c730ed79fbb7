import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "persona",
        sa.Column("agent_id", sa.String, primary_key=True),
        sa.Column("text", sa.String, nullable=False),
        sa.Column("look", sa.Integer, nullable=False),
    )
    op.create_table(
        "origin",
        sa.Column("agent_id", sa.String, primary_key=True),
        sa.Column("maker_id", sa.String),
        sa.Column("checkout", sa.String),
    )
