import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    texts = ("repo", "repo_key", "host_id", "checkout", "dir", "branch", "state")
    op.create_table(
        "swarm",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("name", sa.String, nullable=False, unique=True),
        *(sa.Column(name, sa.String, nullable=False) for name in texts),
        sa.Column("number", sa.Integer, nullable=False),
        sa.Column("title", sa.String),
        sa.Column("ran", sa.Boolean, nullable=False),
        sa.Column("why", sa.String),
        sa.Column("kept", sa.JSON, nullable=False),
        sa.Column("created_at", sa.Float, nullable=False),
        sa.Column("ended_at", sa.Float),
        sa.Index("swarm_issue", "repo_key", "number"),
    )
    op.create_table(
        "swarmmember",
        sa.Column("agent_id", sa.String, primary_key=True),
        sa.Column("swarm_id", sa.String, nullable=False, index=True),
        sa.Column("role", sa.String, nullable=False),
    )
