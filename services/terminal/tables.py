import sqlalchemy as sa
from sqlmodel import Field, SQLModel

from shared.migrations import ROW_NUMBER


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
    config: str | None  # The CLI's config folder.
    conversation: str | None
    resumed: bool
    had_turn: bool
    troubles: str | None  # `Troubles.stored`.
    ask: str | None  # Its `OpenAsk`, as JSON.


class Attempt(TerminalTable, table=True):
    """The paste journal: the latest attempt at each message."""

    message_id: str = Field(primary_key=True)
    number: int
    agent_id: str
    launch_id: str
    phase: str = Field(index=True)
    staged_at: float
    text: str | None  # Kept only until the attempt is settled.


class Steer(TerminalTable, table=True):
    message_id: str = Field(primary_key=True)
    launch_id: str = Field(index=True)
    outcome: str  # `printing` while a hook has it.
    detail: str
    offered_at: float
    text: str | None  # Kept only until it is settled.


class Unsent(TerminalTable, table=True):
    """Timeline entries, until they go to the router together."""

    seq: int = Field(primary_key=True, sa_type=ROW_NUMBER)
    agent_id: str
    note: str  # A `Note`, as JSON.


class Bookmark(TerminalTable, table=True):
    """How far an agent's transcript has been read. It outlives a launch, so that a resume reads on."""

    agent_id: str = Field(primary_key=True)
    cursor: str | None


class Seen(TerminalTable, table=True):
    """What a runtime has reported under a key, since it may report that again."""

    key: str = Field(primary_key=True)
    at: float = Field(index=True)
    tokens: str | None  # `Tokens`, as JSON.
