import sqlalchemy as sa
from sqlmodel import Field

from services.ledger.tables import LedgerTable
from shared.migrations import ROW_NUMBER


class Report(LedgerTable, table=True):
    __table_args__ = (sa.Index("report_by_agent", "agent_id", "seq"),)

    seq: int = Field(primary_key=True, sa_type=ROW_NUMBER)
    id: str
    agent_id: str
    goal: str
    done: str
    blockers: str
    next: str
    at: float = Field(index=True)
