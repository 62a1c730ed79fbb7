"""What the personas package adds to the service."""

from services.bots.context import Bots
from services.bots.personas import tables  # noqa: F401
from shared.team import Listener
from shared.topic import Topic

TOPICS: list[Topic[Bots]] = []
TEAM_LISTENERS: list[Listener[Bots]] = []
