import sqlalchemy as sa
from sqlmodel import Field, SQLModel


class GatewayTable(SQLModel):
    metadata = sa.MetaData()


class Token(GatewayTable, table=True):
    digest: str = Field(primary_key=True)
    agent_id: str = Field(index=True)
    launch_id: str | None  # None for a token that the owner issued.
    revoked_at: float | None  # The row stays, so that a slow second gateway cannot grant it again.
