from shared.migrations.team import create_team

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    create_team()
