"""What the subscriptions package adds to the service."""

from services.sources.context import Sources
from services.sources.subscriptions import managing, polling
from shared.team import Listener
from shared.topic import Topic

TOPICS: list[Topic[Sources]] = [managing.topic, polling.topic]
TEAM_LISTENERS: list[Listener[Sources]] = [managing.forget]
