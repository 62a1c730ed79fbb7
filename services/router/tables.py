import sqlalchemy as sa
from sqlmodel import Field, SQLModel

from shared.migrations import ROW_NUMBER

Step = tuple[float, str, str | None]
WAITING = sa.text("finished_at IS NULL")
STEERING = sa.text("outcome = 'offered'")


def _index_of_waiting(name: str, *columns: str) -> sa.Index:
    return sa.Index(name, *columns, sqlite_where=WAITING, postgresql_where=WAITING)


class RouterTable(SQLModel):
    metadata = sa.MetaData()


class Host(RouterTable, table=True):
    id: str = Field(primary_key=True)
    name: str
    started_at: float
    joins: bool  # By an invite. The others hold the hub's own secrets.
    serial: str | None  # Part of its password, so a new one ends the old.
    invite_id: str | None
    invited_at: float | None


class Agent(RouterTable, table=True):
    id: str = Field(primary_key=True)
    name: str
    name_key: str = Field(unique=True)
    host_id: str
    dir: str
    runtime: str
    repo: str | None  # Empty when the owner has said that it owns none.
    watches: list[str] = Field(sa_type=sa.JSON)
    inbox_only: bool
    launch_id: str | None
    tmux_socket: str | None
    pane: str | None
    condition: str
    status: str  # The last `Status` reported, as JSON.
    waiting: int  # Kept as a count, so that a send costs the same however long the queue is.
    offered_id: str | None
    held_by: str | None
    tags: list[str] = Field(sa_type=sa.JSON)
    options: str  # Its `Options`, as JSON.
    paused: bool
    conversation: str | None
    resumed: bool
    carried_on_at: float | None
    was_running: bool  # From its first prompt until it is stopped, or a person quits it.
    restart_after: float | None  # Set from when a restart is asked for until the new launch.
    restart_at: float | None  # Set once the old launch has ended.
    spent_until: float | None  # Set while its budget of turns is spent.
    inbox_read: int | None = Field(sa_type=sa.BigInteger)  # The last `seq` that its inbox has shown.


class Message(RouterTable, table=True):
    __table_args__ = (
        sa.Index("message_key", "sender", "key", unique=True),
        _index_of_waiting("message_queue", "agent_id", "rank", "seq"),
        _index_of_waiting("message_twin", "digest"),
        _index_of_waiting("message_expiry", "expires_at"),
        sa.Index("message_steering", "agent_id", sqlite_where=STEERING, postgresql_where=STEERING),
    )

    seq: int = Field(primary_key=True, sa_type=ROW_NUMBER)
    id: str = Field(unique=True)
    agent_id: str
    agent_name: str  # Both names outlive a forgotten agent.
    sender: str
    sender_name: str
    key: str
    digest: str
    same_as: str | None  # Set on a row that only ties a new key to the message it repeated.
    rank: int
    preview: str
    outcome: str
    detail: str | None
    attempt: int
    steps: list[Step] = Field(sa_type=sa.JSON)
    created_at: float
    expires_in: float | None
    expires_at: float | None
    finished_at: float | None
    via: str | None  # Its envelope's words, if it came from outside: `github issue:42`.
    hop: int = Field(sa_column_kwargs={"server_default": "0"})


class Turn(RouterTable, table=True):
    """An agent's latest."""

    agent_id: str = Field(primary_key=True)
    hop: int
    room_hop: int = Field(sa_column_kwargs={"server_default": "0"})  # A changed file does not start it again.
    began_at: float
    worked: bool  # Its checkout was found changed, so its next turn starts again too.
    answering: str | None  # By the timeline: a message's id, empty for a typed prompt, None between turns.


class Spending(RouterTable, table=True):
    """The turns that no person started."""

    agent_id: str = Field(primary_key=True)
    hour_began: float
    hour_turns: int
    day_began: float
    day_turns: int
    alerted: bool


class Body(RouterTable, table=True):
    id: str = Field(primary_key=True)
    text: str


class Feed(RouterTable, table=True):
    __table_args__ = (
        sa.Index("feed_agent", "agent_id", "kind", "at"),
        {"sqlite_autoincrement": True},  # Clients resume from an id, so none is used twice.
    )

    id: int = Field(primary_key=True, sa_type=ROW_NUMBER)
    at: float
    kind: str
    agent_id: str
    agent_name: str
    message_id: str | None
    detail: str | None


class Entry(RouterTable, table=True):
    """The timeline."""

    __table_args__ = (sa.Index("entry_agent", "agent_id", "id"), {"sqlite_autoincrement": True})

    id: int = Field(primary_key=True, sa_type=ROW_NUMBER)
    agent_id: str
    at: float
    kind: str
    text: str
    folded: str | None  # The text as searches see it, unless it is ASCII, whose case the database can ignore.
    ref: str | None = Field(index=True)


class Usage(RouterTable, table=True):
    key: str = Field(primary_key=True)  # The day, then the agent's id.
    agent_id: str
    agent_name: str
    day: str
    input: int = Field(sa_type=sa.BigInteger)
    cached: int = Field(sa_type=sa.BigInteger)
    output: int = Field(sa_type=sa.BigInteger)


class Setting(RouterTable, table=True):
    key: str = Field(primary_key=True)
    value: str


class Counter(RouterTable, table=True):
    name: str = Field(primary_key=True)
    value: int = Field(sa_type=sa.BigInteger)


class Template(RouterTable, table=True):
    key: str = Field(primary_key=True)  # `hub`, `all`, `tag:TAG` or `agent:ID`.
    text: str


class ToolChoice(RouterTable, table=True):
    agent_id: str = Field(primary_key=True)  # Or `all`.
    sets: list[str] = Field(sa_type=sa.JSON)
