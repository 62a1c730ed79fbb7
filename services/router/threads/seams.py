"""What the rest of the router asks of bots and threads. It imports none of the rest."""

import sqlalchemy as sa
from sqlmodel import col, select

from services.router.tables import WAITING, Agent, Message
from services.router.threads.tables import Bot, Handover, Sleeper, Thread
from shared.database import Transaction
from shared.waiting import Changes

STIRRINGS = Changes()
"""Announced when a bot or a thread may need to be started, stopped or removed."""
BRANCHINGS = Changes()
"""Announced when a thread with a branch has had a turn."""

_HANDOVERS = (
    select(Handover)
    .where(Handover.agent_id == sa.bindparam("agent_id"), col(Handover.text).is_not(None))
    .order_by(col(Handover.id))
)


def is_bot(tx: Transaction, agent_id: str) -> bool:
    return tx.find(Bot, agent_id) is not None


def is_thread(tx: Transaction, agent_id: str) -> bool:
    return tx.find(Thread, agent_id) is not None


def is_archived(tx: Transaction, agent_id: str) -> bool:
    return bool((sleeper := tx.find(Sleeper, agent_id)) and sleeper.archived)


def sleeps(tx: Transaction, agent: Agent) -> bool:
    return not agent.inbox_only and tx.find(Sleeper, agent.id) is not None


def stir(tx: Transaction, agent_id: str, **changes: object) -> None:
    if tx.update(Sleeper, agent_id, **changes):
        tx.after_commit(STIRRINGS.announce)


def wake(tx: Transaction, agent: Agent) -> None:
    """For one that `sleeps`, is not running, and has a message that could be delivered."""
    sleeper = tx.get(Sleeper, agent.id)
    if sleeper.wanted or sleeper.crashed or sleeper.archived:
        return
    newer = select(Message).where(Message.agent_id == agent.id, WAITING, Message.created_at > (sleeper.stopped_at or 0))
    if tx.first(newer.limit(1)):
        stir(tx, agent.id, wanted=True)


def whole_text(tx: Transaction, agent: Agent, message_id: str, text: str) -> str:
    """A new message's text, after any conversations that were handed to its recipient."""
    if not tx.find(Sleeper, agent.id):
        return text
    tx.update(Thread, agent.id, last_message_id=message_id)
    handovers = tx.all(_HANDOVERS, agent_id=agent.id)
    for handover in handovers:
        tx.update(Handover, handover.id, text=None)
    return "\n\n".join([*(each.text or "" for each in handovers), text])
