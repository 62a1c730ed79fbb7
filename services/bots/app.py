from services.bots.context import Bots
from services.bots.memory import topics as memory
from services.bots.personas import topics as personas
from services.bots.rules import topics as rules
from shared.config import Config
from shared.team import following_the_team


def create(config: Config) -> Bots:
    parts = (personas, memory, rules)
    team = following_the_team(*(listener for part in parts for listener in part.TEAM_LISTENERS))
    return Bots(config, [team, *(topic for part in parts for topic in part.TOPICS)])
