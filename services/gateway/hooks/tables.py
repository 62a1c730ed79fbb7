from sqlmodel import Field

from services.gateway.tables import GatewayTable


class Hook(GatewayTable, table=True):
    id: str = Field(primary_key=True)
    name: str
    agent_id: str
    serial: str  # Its secret follows from this and the owner's token.
    made_with: str  # Tells whether the owner's token is still that one.
    token_serial: str | None
    calls: int
    created_at: float
    called_at: float | None
    tested_at: float | None


class Accepted(GatewayTable, table=True):
    """The replay record."""

    key: str = Field(primary_key=True)
    at: float = Field(index=True)
