"""What the work package adds to the service."""

from services.ledger.context import Ledger
from shared.contracts.turns import Edited
from shared.database import Transaction
from shared.team import Listener
from shared.topic import Topic

topic = Topic[Ledger]()


@topic.consumes(Edited)
def edited(ledger: Ledger, tx: Transaction, event: Edited) -> None:
    """No task can hold a file yet."""


TOPICS = [topic]
TEAM_LISTENERS: list[Listener[Ledger]] = []
