"""The paste journal. An attempt is on disk before its text can reach a pane."""

import time
from typing import Literal, cast

from sqlmodel import col, delete, select

from services.terminal.context import Terminal
from services.terminal.tables import Attempt
from shared.contracts.terminal import Result, Settled
from shared.database import Transaction
from shared.topic import PRUNE_ROWS, Topic

topic = Topic[Terminal]()

Phase = Literal["pushed", "staged", "pasted", "submitted", "withdrawn"]
CLOSED = ("withdrawn", "delivered", "shown", "failed", "uncertain")
UNSETTLED = select(Attempt).where(col(Attempt.phase).not_in(CLOSED))


def blocks(tx: Transaction, message_id: str, number: int) -> bool:
    """Whether this attempt has been made, or the message has arrived by an earlier one."""
    last = tx.find(Attempt, message_id)
    if not last or last.phase == "withdrawn":
        return False
    return last.number >= number or last.phase == "delivered"


def advance(tx: Transaction, message_id: str, phase: Phase) -> None:
    if tx.get(Attempt, message_id).phase != "delivered":  # The hook can come first.
        tx.update(Attempt, message_id, phase=phase, **({"text": None} if phase == "withdrawn" else {}))


def settle(
    terminal: Terminal,
    tx: Transaction,
    agent_id: str,
    message_id: str,
    outcome: Result,
    detail: str,
    steps: list[tuple[str, float]],
) -> None:
    """`delivered` is final, and may follow `uncertain` when the evidence comes late."""
    attempt = tx.find(Attempt, message_id)
    if not attempt or attempt.agent_id != agent_id or attempt.phase in ("delivered", outcome):
        return
    tx.update(Attempt, message_id, phase=outcome, text=None)
    event = Settled(
        agent_id=agent_id, message_id=message_id, attempt=attempt.number, outcome=outcome, detail=detail,
        steps=steps, at=time.time(),
    )  # fmt: skip
    terminal.outbox.add(tx, event)


def repeat_outcome(terminal: Terminal, tx: Transaction, message_id: str, number: int) -> None:
    """For a router that has not heard it, or has lost it to a restore."""
    attempt = tx.get(Attempt, message_id)
    if attempt.phase in CLOSED:
        event = Settled(
            agent_id=attempt.agent_id, message_id=message_id, attempt=number, outcome=cast(Result, attempt.phase),
            detail="The paste journal says so.", steps=[], at=time.time(),
        )  # fmt: skip
        terminal.outbox.add(tx, event)


@topic.prunes
def prune(tx: Transaction, before: float) -> int:
    old = select(Attempt.message_id).where(Attempt.staged_at < before, col(Attempt.phase).in_(CLOSED))
    return tx.execute(delete(Attempt).where(col(Attempt.message_id).in_(old.limit(PRUNE_ROWS)))).rowcount
