"""What the speech package adds to the service."""

from services.sources.context import Sources
from services.sources.speech import recordings
from shared.team import Listener
from shared.topic import Topic

TOPICS: list[Topic[Sources]] = [recordings.topic]
TEAM_LISTENERS: list[Listener[Sources]] = []
