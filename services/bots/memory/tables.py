import sqlalchemy as sa
from sqlmodel import Field

from services.bots.tables import BotsTable
from shared.migrations import ROW_NUMBER

KINDS = ("note", "howto", "fact", "pref", "user")
"""The least important first."""
TIME_BITS = 53


def place_of(kind: str, at: float = 0) -> int:
    return (KINDS.index(kind) << TIME_BITS) + int(at * 1e6)


class Memory(BotsTable, table=True):
    __table_args__ = (
        sa.Index("memory_by_key", "agent_id", "key", unique=True),
        sa.Index("memory_in_order", "agent_id", "place"),
    )

    # By kind and then by time, so that a search can stop after the first few items that have a common word.
    place: int = Field(primary_key=True, sa_type=ROW_NUMBER, sa_column_kwargs={"autoincrement": False})
    id: str
    agent_id: str
    key: str
    kind: str
    text: str
    tags: list[str] = Field(sa_type=sa.JSON)
    updated_at: float
    terms: str  # What the full-text index holds.
