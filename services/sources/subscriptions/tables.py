from typing import Any

import sqlalchemy as sa
from sqlmodel import Field

from services.sources.tables import SourcesTable


class Subscription(SourcesTable, table=True):
    id: str = Field(primary_key=True)
    agent_id: str
    source: str
    scope: str
    filter: str
    priority: str
    by_owner: bool
    created_at: float
    cursor: dict[str, Any] = Field(sa_type=sa.JSON)  # The source's own. It moves in the commit that announces.
    trouble: str | None


class Announced(SourcesTable, table=True):
    """An agent has heard of this item, and so may read it."""

    agent_id: str = Field(primary_key=True)
    item_id: str = Field(primary_key=True)
    scope: str = Field(primary_key=True)
    at: float = Field(index=True)
