import sqlalchemy as sa
from sqlmodel import Field

from services.bots.tables import BotsTable


class Rule(BotsTable, table=True):
    id: str = Field(primary_key=True)
    text: str
    agent_id: str | None
    project: str | None  # A folder.
    tools: list[str] = Field(sa_type=sa.JSON)
    enforce: bool
    word: str
    inherit: bool
    on: bool
    at: float
