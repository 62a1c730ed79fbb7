"""What the memory package adds to the service."""

from services.bots.context import Bots
from services.bots.memory import keeping
from shared.team import Listener
from shared.topic import Topic

TOPICS: list[Topic[Bots]] = [keeping.topic]
TEAM_LISTENERS: list[Listener[Bots]] = [keeping.forget]
