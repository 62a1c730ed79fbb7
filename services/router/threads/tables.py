from sqlmodel import Field

from services.router.tables import RouterTable
from shared.migrations import ROW_NUMBER


class Sleeper(RouterTable, table=True):
    """A bot or a thread: its CLI runs only while it has something to do."""

    agent_id: str = Field(primary_key=True)
    maker_id: str | None = Field(index=True)  # The agent that launched or created it.
    depth: int  # How many agents stand between it and one that the person made.
    wanted: bool  # A message calls for it.
    crashed: bool
    stopped_at: float | None  # What waited then does not wake it.
    idle_since: float | None
    archived: bool
    removing: bool
    summary: str | None
    ending: str | None  # How its last turn ended.
    active_at: float


class Bot(RouterTable, table=True):
    agent_id: str = Field(primary_key=True)


class Thread(RouterTable, table=True):
    agent_id: str = Field(primary_key=True)
    key: str = Field(index=True)  # A launch that repeats it gets this thread.
    kind: str
    title: str
    opening: str  # The start of its first message.
    checkout: str  # Its project's folder. With a branch, it works in a worktree of that.
    branch: str | None
    worktree: str | None  # Its `NewWorktree`, as JSON.
    for_person: bool  # The person gave it work, or gave its launcher the turn that launched it.
    routine: str | None  # The envelope's words of the routine in whose turn it was launched, until the person joins in.
    merged: bool
    parent_id: str | None
    pinned: bool
    reports: bool
    streak: int  # Turns that its launcher has started since the person last spoke.
    hushed: bool  # Its launcher has interrupted the running turn.
    turn_ended_at: float
    last_message_id: str | None
    created_at: float


class Project(RouterTable, table=True):
    id: str = Field(primary_key=True)
    name: str
    slug: str = Field(unique=True)
    host_id: str
    dir: str
    created_at: float


class ProjectRequest(RouterTable, table=True):
    """A project that an agent has asked for, until it is declined or made."""

    id: str = Field(primary_key=True)
    agent_id: str
    host_id: str
    dir: str
    name: str | None
    approved: bool


class ProjectLeave(RouterTable, table=True):
    """The person lets this agent add projects unasked, in this conversation."""

    agent_id: str = Field(primary_key=True)
    conversation: str


class Handover(RouterTable, table=True):
    """A conversation that goes ahead of the agent's next message."""

    id: int = Field(primary_key=True, sa_type=ROW_NUMBER)
    agent_id: str = Field(index=True)
    key: str = Field(index=True)
    text: str | None  # None once it has gone. The key stays for a while.
    at: float


class Reader(RouterTable, table=True):
    """The person has pointed one agent at another's conversation."""

    key: str = Field(primary_key=True)  # The reader's id, then the other's.
    at: float


class Unsettled(RouterTable, table=True):
    """An agent whose turn ended while its threads worked."""

    agent_id: str = Field(primary_key=True)
    ending: str  # Its `TurnEnded`, as JSON.
