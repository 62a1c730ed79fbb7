from services.sources.context import Sources
from services.sources.github import topics as github
from services.sources.google import topics as google
from services.sources.routines import topics as routines
from services.sources.speech import topics as speech
from services.sources.subscriptions import topics as subscriptions
from services.sources.telegram import topics as telegram
from shared.config import Config
from shared.team import following_the_team


def create(config: Config) -> Sources:
    parts = (github, speech, telegram, routines, subscriptions, google)
    team = following_the_team(*(listener for part in parts for listener in part.TEAM_LISTENERS))
    return Sources(config, [team, *(topic for part in parts for topic in part.TOPICS)])
