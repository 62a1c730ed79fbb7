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
