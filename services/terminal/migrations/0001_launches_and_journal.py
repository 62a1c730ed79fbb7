import sqlalchemy as sa
from alembic import op

from shared.migrations.outbox import create_outbox

revision = "0001"
down_revision = None


def upgrade() -> None:
    create_outbox()
    op.create_table(
        "launch",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("agent_id", sa.String, nullable=False, unique=True),
        sa.Column("dir", sa.String, nullable=False),
        sa.Column("runtime", sa.String, nullable=False),
        sa.Column("token_digest", sa.String, nullable=False),
        sa.Column("tmux_socket", sa.String, nullable=False),
        sa.Column("pane", sa.String),
        sa.Column("pid", sa.Integer),
        sa.Column("was_ready", sa.Boolean, nullable=False),
        sa.Column("signal", sa.String),
        sa.Column("transcript", sa.String),
    )
    op.create_table(
        "attempt",
        sa.Column("message_id", sa.String, primary_key=True),
        sa.Column("number", sa.Integer, nullable=False),
        sa.Column("agent_id", sa.String, nullable=False),
        sa.Column("launch_id", sa.String, nullable=False),
        sa.Column("phase", sa.String, nullable=False, index=True),
        sa.Column("staged_at", sa.Float, nullable=False),
        sa.Column("text", sa.String),
    )
