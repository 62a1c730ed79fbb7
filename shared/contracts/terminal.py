"""What the router asks of a host's terminal, and what the terminal reports back."""

from typing import Literal

from shared.contracts.agents import Status
from shared.contracts.base import Event, Model, Nothing, Operation, Request


class Discover(Request):
    dir: str


class Project(Model):
    dir: str
    origin: str | None


class Runtimes(Model):
    names: list[str]


class Launch(Request):
    launch_id: str
    agent_id: str
    name: str
    dir: str
    runtime: str


class OneLaunch(Request):
    launch_id: str


class End(OneLaunch):
    agent_id: str


class Rename(OneLaunch):
    name: str


class Observe(Request):
    launch_ids: list[str]


class Statuses(Model):
    by_launch: dict[str, Status]


class Fenced(OneLaunch):
    message_id: str
    attempt: int
    fence: tuple[int, int] = (0, 0)
    """The router's epoch, then a count within it. A lower fence than one already seen is stale."""


class Offer(Fenced):
    envelope: str
    text: str
    priority: bool
    created_at: float
    expires_at: float | None


class Released(Model):
    released: bool
    """False when the message has been pasted, or is being pasted."""


class HostEvent(Event):
    """What a host says of one of its agents. The router drops it if the agent is another host's."""

    consumer = "router"
    agent_id: str


class Launched(HostEvent):
    launch_id: str
    tmux_socket: str
    pane: str
    token_digest: str


class HostStarted(Event):
    consumer = "router"
    host_id: str
    name: str
    launches: list[Launched]


class Observed(HostEvent):
    launch_id: str
    status: Status
    at: float


class Ended(HostEvent):
    launch_id: str
    asked: bool
    detail: str
    at: float


Result = Literal["delivered", "shown", "uncertain", "failed"]


class Settled(HostEvent):
    message_id: str
    attempt: int
    outcome: Result
    detail: str
    steps: list[tuple[str, float]]
    at: float


DISCOVER = Operation("discover", "terminal", Discover, Project, "Resolve a folder and read its origin.")
LIST_RUNTIMES = Operation("list_runtimes", "terminal", Nothing, Runtimes, "The runtimes this host knows.")
LAUNCH = Operation("launch", "terminal", Launch, Nothing, "Start a runtime in tmux.", timeout=20)
END = Operation("end", "terminal", End, Nothing, "End a launch.", timeout=20)
RENAME = Operation("rename", "terminal", Rename, Nothing, "Rename a launch's tmux session.")
OBSERVE = Operation("observe", "terminal", Observe, Statuses, "Read panes now.", timeout=3)
# An offer that gets no answer holds up its agent's queue for this long, and is then made again.
OFFER = Operation("offer", "terminal", Offer, Status, "Deliver this message as soon as it is safe.", timeout=2)
RELEASE = Operation("release", "terminal", Fenced, Released, "Give an offer back.", timeout=4)
