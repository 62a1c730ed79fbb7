import sqlalchemy as sa
from sqlmodel import Field, SQLModel


class TerminalTable(SQLModel):
    metadata = sa.MetaData()


class Launch(TerminalTable, table=True):
    """One run of a runtime. The row is written before tmux is asked, and removed when the run ends."""

    id: str = Field(primary_key=True)
    agent_id: str = Field(unique=True)
    dir: str
    runtime: str
    token_digest: str
    tmux_socket: str
    pane: str | None
    pid: int | None
    was_ready: bool
    signal: str | None  # The last hook's `Signal`, as JSON.
    transcript: str | None


class Attempt(TerminalTable, table=True):
    """The paste journal: the latest attempt at each message."""

    message_id: str = Field(primary_key=True)
    number: int
    agent_id: str
    launch_id: str
    phase: str = Field(index=True)
    staged_at: float
    text: str | None  # Kept only until the attempt is settled.
