"""What the routines package adds to the service."""

from services.sources.context import Sources
from shared.team import Listener
from shared.topic import Topic

TOPICS: list[Topic[Sources]] = []
TEAM_LISTENERS: list[Listener[Sources]] = []
