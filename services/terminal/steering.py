"""The router's steers. One is never pasted: a hook of the running turn prints it, or it is not taken."""

import time
from collections.abc import Sequence

from sqlmodel import col, delete, select, update

from services.terminal import steers
from services.terminal.context import Terminal
from services.terminal.tables import Launch, Steer
from services.terminal.watcher import Watcher
from shared.contracts import terminal as contract
from shared.contracts.base import Call
from shared.contracts.terminal import Steered
from shared.database import Transaction
from shared.topic import PRUNE_ROWS, Topic

topic = Topic[Terminal]()

OFFERED = Steered(outcome="offered", detail="It waits for the turn's next tool call.")
CANCELLED = Steered(outcome="cancelled", detail="Its agent's session ended first.")
_OPEN = col(Steer.outcome).in_(["offered", "printing"])


@topic.handles(contract.STEER)
async def steer(terminal: Terminal, request: contract.Steer, call: Call) -> Steered:
    watcher = terminal.watchers.get(request.launch_id)
    result = await _verdict(watcher, request) if watcher else CANCELLED
    turn = watcher and watcher.turn

    def offer(tx: Transaction) -> tuple[Steer, bool]:
        if new := not tx.find(Steer, request.message_id):
            text = request.text if result is OFFERED else None
            facts = request.model_dump(include={"message_id", "launch_id"})
            tx.insert(Steer, offered_at=time.time(), text=text, **facts, **dict(result))
        return tx.get(Steer, request.message_id), new

    row, new = await terminal.database.run(offer)
    if watcher and new and result is OFFERED:
        if turn == watcher.turn:
            watcher.steers.offered.append(row)
            watcher.wake()
        else:
            watcher.steers.settle([row], steers.TURN_ENDED)
    return OFFERED if row.outcome == "printing" else Steered.model_validate(row, from_attributes=True)


async def _verdict(watcher: Watcher, request: contract.Steer) -> Steered:
    instead = "send it without --steer"
    if not watcher.runtime.steerable:
        return Steered(outcome="not_taken", detail=f"The {watcher.runtime.name} runtime cannot be steered; {instead}.")
    if request.late:
        return Steered(outcome="not_taken", detail="Its host was away.")
    status = await watcher.current_status()
    if status.state not in ("busy", "waiting_for_human"):
        return Steered(outcome="not_taken", detail=f"No turn is running: it is {status.state}; {instead}.")
    return OFFERED


def recover(terminal: Terminal, tx: Transaction) -> Sequence[Steer]:
    """Those that are still on offer."""
    unsure = Steered(outcome="not_taken", detail="The hub stopped while handing it over, so it may have been taken.")
    for row in tx.all(select(Steer).where(Steer.outcome == "printing")):
        steers.record(terminal, tx, tx.get(Launch, row.launch_id).agent_id, row.message_id, unsure)
    return tx.all(select(Steer).where(_OPEN).order_by(col(Steer.offered_at)))


def cancel_all(tx: Transaction, launch_id: str) -> None:
    """The router does the same when it hears of the launch's end."""
    tx.execute(update(Steer).where(col(Steer.launch_id) == launch_id, _OPEN).values(text=None, **dict(CANCELLED)))


@topic.prunes
def prune(tx: Transaction, before: float) -> int:
    old = select(Steer.message_id).where(Steer.offered_at < before, ~_OPEN).limit(PRUNE_ROWS)
    return tx.execute(delete(Steer).where(col(Steer.message_id).in_(old))).rowcount
