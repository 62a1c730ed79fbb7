"""How far a conversation between agents has gone without the person, or any work."""

import time

from services.router.context import Router
from services.router.tables import Turn
from shared.database import Transaction
from shared.topic import Topic

topic = Topic[Router]()


def next_hop(tx: Transaction, agent_id: str) -> int:
    """For what this agent sends now."""
    turn = tx.find(Turn, agent_id)
    return 1 + (turn.hop if turn and (turn.ended_at or time.time()) > time.time() - 600 else 0)
