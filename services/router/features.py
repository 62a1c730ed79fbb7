"""Which outside services the owner has set up."""

from services.router.context import Router
from services.router.tables import Counter
from shared.contracts.features import Configured, Feature
from shared.database import Transaction
from shared.topic import Topic

topic = Topic[Router]()


@topic.consumes(Configured)
def configured(router: Router, tx: Transaction, event: Configured) -> None:
    tx.put(Counter, f"feature:{event.feature}", value=int(event.on))


def is_on(tx: Transaction, feature: Feature) -> bool:
    found = tx.find(Counter, f"feature:{feature}")
    return bool(found and found.value)
