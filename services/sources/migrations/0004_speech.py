import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "recording",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("audio", sa.String, nullable=False),
        sa.Column("context", sa.String, nullable=False),
        sa.Column("at", sa.Float, nullable=False, index=True),
    )
