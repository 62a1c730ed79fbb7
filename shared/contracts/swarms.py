"""Swarms, and their worktrees."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field, StringConstraints

from shared.contracts.agents import (
    ChangeOptions,
    Directory,
    HostName,
    Name,
    OptionValue,
    ProfileName,
    RuntimeName,
    Status,
)
from shared.contracts.base import WITHOUT_NUL, AnyOperation, Model, Nothing, Operation, Page, Paged, Request
from shared.contracts.messages import Receipt, Text

MAX_MEMBERS = 12

SwarmState = Literal["starting", "running", "ending", "ended"]


class Role(ChangeOptions):
    role: Annotated[ProfileName, Field(description="Such as `builder`. Name `coordinator` only to change it.")]
    runtime: RuntimeName | None = None
    brief: Annotated[str | None, Field(max_length=8000, description="In place of the role's own.")] = None


class CreateSwarm(Request):
    issue: Annotated[
        str,
        StringConstraints(strip_whitespace=True, max_length=500, pattern=WITHOUT_NUL),
        Field(description="`42`, `owner/name#42`, or its URL."),
    ]
    members: list[Role] = Field([], max_length=MAX_MEMBERS, description="Left out: a builder and a reviewer.")
    runtime: Annotated[RuntimeName | None, Field(description="For those that name none.")] = None
    name: ProfileName | None = None
    dir: Annotated[Directory | None, Field(description="The checkout. Left out: `cwd`, or its owner's.")] = None
    cwd: Directory | None = None
    base: Annotated[OptionValue | None, Field(description="Where the branch starts. Left out: HEAD.")] = None
    host: HostName | None = None
    caller_host: HostName | None = None


class OneSwarm(Request):
    name: Annotated[Name, Field(description="A swarm's name, its issue's number, or `@me` for your own.")]


class TellSwarm(OneSwarm):
    text: Text
    to: Annotated[Name, Field(description="A role, or `all`.")] = "coordinator"
    priority: bool = False
    key: Annotated[str | None, Field(min_length=1, max_length=150, pattern=WITHOUT_NUL)] = None


class MemberView(Status):
    name: str
    role: str
    runtime: str
    waiting: int
    tmux_socket: str | None
    pane: str | None


class SwarmView(Model):
    id: str
    name: str
    issue: str
    title: Annotated[str | None, Field(description="Null if GitHub could not be asked.")]
    state: SwarmState
    why: Annotated[str | None, Field(description="Why it ends, or ended.")]
    host: str
    dir: str
    branch: str
    members: list[MemberView]
    unsaved: Annotated[list[str], Field(description="What is nowhere else, and so keeps the worktree when it ends.")]
    created_at: datetime
    ended_at: datetime | None


CREATE_SWARM = Operation(
    "create_swarm", "router", CreateSwarm, SwarmView, "Start a coordinator and members on an issue, in a new worktree.",
    route="POST /api/swarms", timeout=150,
)  # fmt: skip
LIST_SWARMS = Operation(
    "list_swarms", "router", Paged, Page[SwarmView], "List the swarms.",
    route="GET /api/swarms", callers="agents", timeout=20,
)  # fmt: skip
INSPECT_SWARM = Operation(
    "inspect_swarm", "router", OneSwarm, SwarmView, "Read a swarm's members, and what is not yet pushed.",
    route="GET /api/swarms/{name}", callers="agents", timeout=20,
)  # fmt: skip
TELL_SWARM = Operation(
    "tell_swarm", "router", TellSwarm, Page[Receipt], "Send a message to a swarm's coordinator, to a role or to all.",
    route="POST /api/swarms/{name}/messages", callers="agents",
)  # fmt: skip
DISBAND_SWARM = Operation(
    "disband_swarm", "router", OneSwarm, SwarmView, "End a swarm. Its worktree goes only if that loses nothing.",
    route="POST /api/swarms/{name}/disband", timeout=150,
)  # fmt: skip

TOOL_SETS: dict[str, dict[str, AnyOperation]] = {"swarms": {"swarm_status": INSPECT_SWARM, "swarm_tell": TELL_SWARM}}


class PlanWorktree(Request):
    checkout: str
    folder: str
    """A name, for a folder beside the checkout."""
    branch: str
    base: str = "HEAD"


class Worktree(Request):
    checkout: str
    dir: str
    branch: str


class NewWorktree(Worktree):
    commit: str


class Unsaved(Model):
    items: list[str]


class EndLaunches(Request):
    agent_ids: list[str]


PLAN_WORKTREE = Operation("plan_worktree", "terminal", PlanWorktree, NewWorktree, "Refuse a folder or branch in use.")
ADD_WORKTREE = Operation("add_worktree", "terminal", NewWorktree, Nothing, "Make it, if need be.", timeout=120)
INSPECT_WORKTREE = Operation("inspect_worktree", "terminal", Worktree, Unsaved, "What only this worktree holds.")
REMOVE_WORKTREE = Operation(
    "remove_worktree", "terminal", Worktree, Unsaved, "Remove it and its branch, unless they hold work.", timeout=120
)
END_LAUNCHES = Operation(
    "end_launches", "terminal", EndLaunches, Nothing, "End these agents, even ones just being started.", timeout=30
)
