import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("message", sa.Column("via", sa.String))
    op.add_column("message", sa.Column("hop", sa.Integer, nullable=False, server_default="0"))
    op.create_table(
        "turn",
        sa.Column("agent_id", sa.String, primary_key=True),
        sa.Column("hop", sa.Integer, nullable=False),
        sa.Column("room_hop", sa.Integer, nullable=False, server_default="0"),
        sa.Column("began_at", sa.Float, nullable=False),
        sa.Column("worked", sa.Boolean, nullable=False),
        sa.Column("answering", sa.String),
    )
