"""What the reports package adds to the service."""

from services.ledger.context import Ledger
from shared.team import Listener
from shared.topic import Topic

TOPICS: list[Topic[Ledger]] = []
TEAM_LISTENERS: list[Listener[Ledger]] = []
