import sqlalchemy as sa
from sqlmodel import Field

from services.sources.tables import SourcesTable


class Routine(SourcesTable, table=True):
    __table_args__ = (sa.Index("routine_by_name", "agent_id", "name_key", unique=True),)

    id: str = Field(primary_key=True)
    agent_id: str
    name: str
    name_key: str
    text: str
    reminder: bool
    cron: str | None
    once_at: float | None
    tz: str  # `person`, `machine` or a zone's name.
    zone: str  # What `tz` stood for when `next_at` was worked out.
    since: float  # When it was given this schedule, or resumed.
    slot: str | None  # What its clock showed when it last fired.
    paused_by: str | None  # `owner` or `agent`.
    next_at: float | None = Field(index=True)  # None while it is paused or done.
    last_at: float | None
    done_at: float | None
    runs: int


class ZoneAsk(SourcesTable, table=True):
    id: str = Field(primary_key=True)
    agent_id: str
    tz: str
