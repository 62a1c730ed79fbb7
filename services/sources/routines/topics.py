"""What the routines package adds to the service."""

from services.sources.context import Sources
from services.sources.routines import clock, editing, zones
from shared.team import Listener
from shared.topic import Topic

TOPICS: list[Topic[Sources]] = [editing.topic, clock.topic, zones.topic]
TEAM_LISTENERS: list[Listener[Sources]] = [editing.forget, zones.forget]
