"""What the ledger asks of a host about its processes and paths, and how an agent is reminded of its work."""

from typing import Annotated

from pydantic import Field

from shared.contracts.base import WITHOUT_NUL, Model, Operation, Request
from shared.contracts.terminal import HostEvent, OneLaunch

EXIT_WAIT_SECONDS = 10

Mark = Annotated[str, Field(max_length=100, pattern=WITHOUT_NUL)]


class Process(Request):
    """As `shared/processes.py` names it."""

    pid: Annotated[int, Field(ge=1, lt=2**31)]
    started: Mark
    boot: Mark
    namespace: Mark


class Locate(Request):
    process: Process | None = None
    host_id: str | None = None
    """The only host to consider."""


class Located(Model):
    host_id: str
    sees_it: bool


class Seen(Model):
    running: bool | None
    """None when this host cannot tell."""


class Resolve(Request):
    dir: str
    paths: list[str]


class Place(Model):
    path: str
    """Full, with links resolved."""
    base: str
    """Its part before the first wildcard. For one file, all of it."""
    worktree: str | None


class Places(Model):
    items: list[Place]
    dir: str
    worktree: str | None


class LaunchFacts(Model):
    pid: int | None
    conversation: str | None
    worktree: str | None
    resumed: bool
    reminded_by_hook: bool


class Forgot(OneLaunch):
    agent_id: str
    resumed: bool
    """Otherwise it was compacted."""


class Reminder(Model):
    text: str
    """Empty if it holds nothing."""


class ReminderMissed(HostEvent):
    """The hook could not carry it. The router passes this on to the ledger."""

    launch_id: str
    resumed: bool


LOCATE = Operation("locate", "router", Locate, Located, "The host that runs a process, or else the hub's own.")
SEE_PROCESS = Operation("see_process", "terminal", Process, Seen, "Whether this process runs here.", timeout=2)
AWAIT_EXIT = Operation(
    "await_exit", "terminal", Process, Seen, "Answers when the process ends, or after a while.",
    timeout=EXIT_WAIT_SECONDS + 2,
)  # fmt: skip
RESOLVE_PATHS = Operation("resolve_paths", "terminal", Resolve, Places, "Normalise paths and globs.", timeout=5)
DESCRIBE_LAUNCH = Operation("describe_launch", "terminal", OneLaunch, LaunchFacts, "A launch's process.", timeout=2)
# A hook waits for a second at most.
FETCH_REMINDER = Operation("fetch_reminder", "router", Forgot, Reminder, "Ask the ledger for a host.", timeout=0.7)
REMIND = Operation("remind", "ledger", Forgot, Reminder, "An agent's tasks and claims, in words.", timeout=0.7)
