"""What the google package adds to the service."""

from services.sources.context import Sources
from services.sources.google import actions, calendar, gmail, grants, signing_in
from shared.team import Listener
from shared.topic import Topic

TOPICS: list[Topic[Sources]] = [module.topic for module in (signing_in, grants, actions, gmail, calendar)]
TEAM_LISTENERS: list[Listener[Sources]] = [grants.forget, actions.forget]
