"""What the github package adds to the service."""

from services.sources.context import Sources
from services.sources.github import asking, polling
from shared.team import Listener
from shared.topic import Topic

TOPICS: list[Topic[Sources]] = [polling.topic, asking.topic]
TEAM_LISTENERS: list[Listener[Sources]] = [polling.team_changed]
