import sqlalchemy as sa
from sqlmodel import Field, SQLModel


class NotifyTable(SQLModel):
    metadata = sa.MetaData()


class Alert(NotifyTable, table=True):
    id: int = Field(primary_key=True)
    key: str = Field(unique=True)
    kind: str
    agent_id: str = Field(index=True)
    text: str
    raised_at: float
    cleared_at: float | None
