import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "github_cursor",
        sa.Column("repo", sa.String, primary_key=True),
        sa.Column("started_at", sa.Float, nullable=False),
        sa.Column("read_to", sa.Float),
        sa.Column("etag", sa.String),
        sa.Column("etag_url", sa.String),
        sa.Column("seen", sa.JSON, nullable=False),
    )
