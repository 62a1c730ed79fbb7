"""The router tells notify of every turn."""

from services.notify.context import Notify
from shared.contracts.turns import TurnBegan, TurnEnded
from shared.database import Transaction
from shared.topic import Topic

topic = Topic[Notify]()


@topic.consumes(TurnBegan)
def began(notify: Notify, tx: Transaction, event: TurnBegan) -> None:
    pass


@topic.consumes(TurnEnded)
def ended(notify: Notify, tx: Transaction, event: TurnEnded) -> None:
    pass
