from sqlmodel import Field

from services.bots.tables import BotsTable
from shared.database import Transaction


class Persona(BotsTable, table=True):
    agent_id: str = Field(primary_key=True)
    text: str
    look: int


class Origin(BotsTable, table=True):
    """Where a thread, or a bot that an agent created, came from."""

    agent_id: str = Field(primary_key=True)
    maker_id: str | None
    checkout: str | None  # A thread's project folder. Its own folder may be a worktree of that.


def is_bot(tx: Transaction, agent_id: str) -> bool:
    return tx.find(Persona, agent_id) is not None


def makers_of(tx: Transaction, agent_id: str) -> list[str]:
    """The agent that launched or created it, then that one's maker, and so on."""
    origin = tx.find(Origin, agent_id)
    return [origin.maker_id, *makers_of(tx, origin.maker_id)] if origin and origin.maker_id else []
