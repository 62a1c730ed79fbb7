from typing import Annotated, Literal

from pydantic import Field, StringConstraints

from shared.contracts.base import WITHOUT_NUL, Model, Operation, Page, Paged, Request

MAX_NAME = 45  # A GitHub label holds 50 characters, and `from:` takes five.
SELF = "@me"

State = Literal["starting", "idle", "busy", "waiting_for_human", "blocked", "unknown", "offline"]
Reason = Literal["plan", "permission", "question", "quota", "provider"]
Condition = Literal[
    "offline",
    "waiting_for_human",
    "agent_working",
    "human_reading",
    "unattended_copy_mode",
    "human_typing",
    "settling",
    "ready",
    "unknown",
]

Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_NAME, pattern=WITHOUT_NUL)]
Directory = Annotated[str, Field(min_length=1, max_length=4096, pattern=r"^[^\x00-\x1f]+$")]
RuntimeName = Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True, max_length=40)]
HostName = Annotated[str, StringConstraints(strip_whitespace=True, max_length=255)]
Repository = Annotated[str, Field(max_length=500, description="`owner/name`, or any URL of it.")]


class Status(Model):
    """What an agent is doing, and whether a message can enter it now."""

    state: State
    reason: Reason | None = None
    detail: str | None = None
    condition: Condition
    evidence: list[str] = Field(default_factory=list)


class AgentView(Status):
    id: str
    name: str
    runtime: str
    dir: str
    repo: str | None
    watches: list[str]
    inbox_only: bool
    host: str
    host_away: bool
    tmux_socket: str | None
    pane: str | None
    waiting: int
    held_by: Annotated[str | None, Field(description="The uncertain message that holds the queue.")]


class Started(AgentView):
    new: Annotated[bool, Field(description="This call recorded the agent.")]


class OneAgent(Request):
    name: Annotated[Name, Field(description=f"An agent's name in any case, or `{SELF}`.")]


class StartAgent(Request):
    name: Name | None = None
    dir: Annotated[Directory | None, Field(description="Left out: the known agent's own.")] = None
    cwd: Annotated[Directory | None, Field(description="Used when no agent or `dir` gives one.")] = None
    runtime: RuntimeName | None = None
    inbox_only: bool | None = None
    host: HostName | None = None
    caller_host: Annotated[HostName | None, Field(description="Used for a new agent, if it is a host.")] = None


class SetAgent(OneAgent):
    host: HostName | None = None
    rename: Name | None = None
    dir: Directory | None = None
    runtime: RuntimeName | None = None
    repo: Annotated[Repository | None, Field(description="Empty to own none.")] = None
    inbox_only: bool | None = None


class Watch(OneAgent):
    repos: Annotated[list[Repository], Field(min_length=1, max_length=200)]
    remove: bool = False


class Forgotten(Model):
    name: str
    cancelled: int


LIST_AGENTS = Operation(
    "list_agents", "router", Paged, Page[AgentView], "List the agents and what each is doing.",
    route="GET /api/agents", callers="agents", tool="agents",
)  # fmt: skip
INSPECT_AGENT = Operation(
    "inspect_agent", "router", OneAgent, AgentView, "Read an agent's state now, with the evidence.",
    route="GET /api/agents/{name}", callers="agents",
)  # fmt: skip
START_AGENT = Operation(
    "start_agent", "router", StartAgent, Started,
    "Start an agent, recording it if it is new. Answers once it is ready or needs a person.",
    route="POST /api/agents", timeout=150,
)  # fmt: skip
STOP_AGENT = Operation(
    "stop_agent", "router", OneAgent, AgentView, "End an agent's session. Its messages keep waiting.",
    route="POST /api/agents/{name}/stop", timeout=30,
)  # fmt: skip
SET_AGENT = Operation(
    "set_agent", "router", SetAgent, AgentView, "Change an agent's record.",
    route="PATCH /api/agents/{name}",
)  # fmt: skip
WATCH = Operation(
    "watch", "router", Watch, AgentView, "Add or remove watched repositories; an agent, only its own.",
    route="POST /api/agents/{name}/watches", callers="agents",
)  # fmt: skip
FORGET_AGENT = Operation(
    "forget_agent", "router", OneAgent, Forgotten, "Remove a stopped agent and cancel what waits for it.",
    route="DELETE /api/agents/{name}",
)  # fmt: skip
