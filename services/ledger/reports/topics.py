"""What the reports package adds to the service."""

from services.ledger.context import Ledger
from services.ledger.reports import feed
from shared.team import Listener
from shared.topic import Topic

TOPICS: list[Topic[Ledger]] = [feed.topic]
TEAM_LISTENERS: list[Listener[Ledger]] = [feed.forget]
