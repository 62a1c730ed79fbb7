from services.ledger.context import Ledger
from services.ledger.reports import topics as reports
from services.ledger.work import topics as work
from shared.config import Config
from shared.team import following_the_team


def create(config: Config) -> Ledger:
    parts = (reports, work)
    team = following_the_team(*(listener for part in parts for listener in part.TEAM_LISTENERS))
    return Ledger(config, [team, *(topic for part in parts for topic in part.TOPICS)])
