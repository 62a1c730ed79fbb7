"""The table of `shared/team.py`."""

import sqlalchemy as sa
from alembic import op


def create_team() -> None:
    op.create_table(
        "member",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("name", sa.String, nullable=False),
        sa.Column("name_key", sa.String, nullable=False, index=True),
        sa.Column("host_id", sa.String, nullable=False),
        sa.Column("dir", sa.String, nullable=False),
        sa.Column("runtime", sa.String, nullable=False),
        sa.Column("repo", sa.String),
        sa.Column("watches", sa.JSON, nullable=False),
        sa.Column("inbox_only", sa.Boolean, nullable=False),
        sa.Column("launch_id", sa.String),
    )
