"""What the rules package adds to the service."""

from services.bots import guidance
from services.bots.context import Bots
from services.bots.rules import editing
from shared.team import Listener
from shared.topic import Topic

TOPICS: list[Topic[Bots]] = [editing.topic, guidance.topic]
TEAM_LISTENERS: list[Listener[Bots]] = [editing.forget, guidance.follow]
