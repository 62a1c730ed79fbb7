from shared.migrations.outbox import create_outbox
from shared.migrations.team import create_team

revision = "0001"
down_revision = None


def upgrade() -> None:
    create_outbox()
    create_team()
