"""What the router asks of a host's terminal, and what the terminal reports back."""

from datetime import date
from typing import Literal

from shared.contracts.agents import Options, Status
from shared.contracts.asks import Asked, Choice, Closing
from shared.contracts.base import Event, Model, Nothing, Operation, Request
from shared.contracts.timeline import EntryKind, Peek, Tokens


class Discover(Request):
    dir: str


class Project(Model):
    dir: str
    origin: str | None


class Runtimes(Model):
    names: list[str]


class CheckOptions(Request):
    runtime: str
    options: Options


class Launch(CheckOptions):
    launch_id: str
    agent_id: str
    name: str
    dir: str
    brief: str
    conversation: str | None
    """The one to continue."""
    subagents: bool = True
    """False turns off the CLI's own tools for starting other agents."""


class OneLaunch(Request):
    launch_id: str


class End(OneLaunch):
    agent_id: str


class Rename(OneLaunch):
    name: str


class Forget(Request):
    agent_id: str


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


class Steer(OneLaunch):
    message_id: str
    text: str
    late: bool = False
    """The turn that it was meant for may be over, so it only asks what became of an earlier offer."""


class Steered(Model):
    outcome: Literal["offered", "handed_off", "not_taken", "cancelled"]
    detail: str


class PressAnswer(OneLaunch):
    ask_id: str
    choice: Choice
    text: str | None


class Pressed(Model):
    pressed: bool


class HostEvent(Event):
    """What a host says of one of its agents. The router drops it if the agent is another host's."""

    consumer = "router"
    agent_id: str


class Launched(HostEvent):
    launch_id: str
    tmux_socket: str
    pane: str
    token_digest: str
    conversation: str | None
    resumed: bool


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
    quit: bool = False
    """A person left it by its own command."""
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


class Conversing(HostEvent):
    launch_id: str
    conversation: str | None


class SteerSettled(Steered, HostEvent):
    message_id: str
    at: float


class AskOpened(HostEvent):
    launch_id: str
    ask_id: str
    asked: Asked
    at: float


class AskClosed(HostEvent):
    ask_id: str
    outcome: Closing
    text: str | None
    at: float


class Note(Model):
    at: float
    kind: EntryKind
    text: str
    ref: str | None = None


class Noted(HostEvent):
    notes: list[Note]


class Spent(HostEvent):
    day: date
    tokens: Tokens


DISCOVER = Operation("discover", "terminal", Discover, Project, "Resolve a folder and read its origin.")
LIST_RUNTIMES = Operation("list_runtimes", "terminal", Nothing, Runtimes, "The runtimes this host knows.")
CHECK_OPTIONS = Operation("check_options", "terminal", CheckOptions, Nothing, "Refuse options that cannot work.")
LAUNCH = Operation("launch", "terminal", Launch, Nothing, "Start a runtime in tmux.", timeout=20)
END = Operation("end", "terminal", End, Nothing, "End a launch.", timeout=20)
FORGET = Operation("forget", "terminal", Forget, Nothing, "Remove what is kept for an agent between launches.")
CATCH_UP = Operation(
    "catch_up", "terminal", Nothing, Nothing, "Answers once the router has heard of every launch that has ended.",
    timeout=30,
)  # fmt: skip
RENAME = Operation("rename", "terminal", Rename, Nothing, "Rename a launch's tmux session.")
OBSERVE = Operation("observe", "terminal", Observe, Statuses, "Read panes now.", timeout=3)
READ_SCREEN = Operation("read_screen", "terminal", OneLaunch, Peek, "A pane's text.")
INTERRUPT = Operation("interrupt", "terminal", OneLaunch, Pressed, "End the running turn.", timeout=20)
STEER = Operation("steer", "terminal", Steer, Steered, "Hand this to the running turn. A repeat is safe.", timeout=2)
PRESS_ANSWER = Operation("press_answer", "terminal", PressAnswer, Nothing, "Answer an ask's dialog.", timeout=20)
# An offer that gets no answer holds up its agent's queue for this long, and is then made again.
OFFER = Operation("offer", "terminal", Offer, Status, "Deliver this message as soon as it is safe.", timeout=2)
RELEASE = Operation("release", "terminal", Fenced, Released, "Give an offer back.", timeout=4)
