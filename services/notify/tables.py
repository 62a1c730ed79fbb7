import sqlalchemy as sa
from sqlmodel import Field, SQLModel

from shared.migrations import ROW_NUMBER


class NotifyTable(SQLModel):
    metadata = sa.MetaData()


class Alert(NotifyTable, table=True):
    id: int = Field(primary_key=True, sa_type=ROW_NUMBER)
    key: str = Field(unique=True)
    kind: str
    agent_id: str = Field(index=True)
    text: str
    raised_at: float
    cleared_at: float | None


class Ask(NotifyTable, table=True):
    seq: int = Field(primary_key=True, sa_type=ROW_NUMBER)
    id: str = Field(unique=True)
    agent_id: str = Field(index=True)
    agent_name: str
    host_id: str
    launch_id: str
    asked: str  # Its `Asked`, as JSON.
    opened_at: float
    closed_at: float | None = Field(index=True)
    outcome: str | None
