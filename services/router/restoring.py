"""What a backup's router database needs before a hub runs on it."""

import time

from sqlmodel import col, select, update

from services.router.tables import WAITING, Agent, Host, Message
from shared.database import Transaction

HELD = "Restored from a backup, so it may have been delivered since."


def hold_waiting_messages(tx: Transaction) -> int:
    tx.execute(update(Agent).values(offered_id=None))
    messages = tx.all(select(Message).where(WAITING, Message.outcome == "stored"))
    for message in messages:
        steps = [*message.steps, (time.time(), "held", HELD)]
        tx.update(Message, message.seq, outcome="held", detail=HELD, steps=steps)
    return len(messages)


def host_ids(tx: Transaction) -> list[str]:
    """The one that started last comes first."""
    return [host.id for host in tx.all(select(Host).order_by(col(Host.started_at).desc()))]
