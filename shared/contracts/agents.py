import re
import unicodedata
from datetime import datetime
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, StringConstraints
from pydantic_core import PydanticCustomError

from shared.contracts.base import WITHOUT_NUL, Model, Operation, Page, Paged, Request

MAX_NAME = 45  # A GitHub label holds 50 characters, and `from:` takes five.
MAX_TAGS = 100
SELF = "@me"
EVERYONE = "all"

State = Literal["starting", "idle", "busy", "waiting_for_human", "blocked", "unknown", "offline"]
Reason = Literal["plan", "permission", "question", "quota", "provider"]
Trouble = Literal["unrecognised", "stalled"]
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
# Not a dash first, or the CLI would read it as an option.
OptionValue = Annotated[
    str, StringConstraints(strip_whitespace=True, max_length=200, pattern=r"^([^\x00-\x20-][^\x00-\x1f]*)?$")
]
Argument = Annotated[str, Field(max_length=4096, pattern=WITHOUT_NUL)]


def _label(text: str) -> str:
    label = unicodedata.normalize("NFC", text).lower()
    if not re.fullmatch(r"[^\W_][\w.-]*", label):
        raise PydanticCustomError("label", "start with a letter or digit, then use those, `.`, `_` or `-`")
    return label


def _tag(text: str) -> str:
    if (tag := _label(text)) == EVERYONE:
        raise PydanticCustomError("tag", "`all` already means every agent; choose another tag")
    return tag


Tag = Annotated[Name, AfterValidator(_tag)]
ProfileName = Annotated[Name, AfterValidator(_label)]


class Options(Model):
    """How an agent's CLI is started."""

    model: str | None = None
    effort: str | None = None
    permission_mode: str | None = None
    args: list[str] = Field(default_factory=list)
    profile: str | None = None


class ChangeOptions(Request):
    """A field that is left out stays as it is, and an empty one is cleared."""

    model: OptionValue | None = None
    effort: OptionValue | None = None
    permission_mode: OptionValue | None = None
    args: Annotated[list[Argument] | None, Field(max_length=100, description="More arguments for the CLI.")] = None
    profile: ProfileName | Literal[""] | None = None


class Status(Model):
    """What an agent is doing, and whether a message can enter it now."""

    state: State
    reason: Reason | None = None
    detail: str | None = None
    resets_at: Annotated[datetime | None, Field(description="When the limit that blocked it ends, or ended.")] = None
    trouble: Annotated[Trouble | None, Field(description="It has lasted long enough for an alert.")] = None
    condition: Condition
    evidence: list[str] = Field(default_factory=list)


class AgentView(Options, Status):
    id: str
    name: str
    runtime: str
    dir: str
    repo: str | None
    watches: list[str]
    tags: list[str]
    inbox_only: bool
    paused: bool
    restarting: bool
    resumed: Annotated[bool, Field(description="Its last start continued a conversation.")]
    was_running: Annotated[bool, Field(description="It ended unasked, so `resume` brings it back.")]
    conversation: Annotated[str | None, Field(description="The runtime's id for the one that a resume continues.")]
    host: str
    host_away: bool
    tmux_socket: str | None
    pane: str | None
    waiting: int
    held_by: Annotated[str | None, Field(description="The uncertain message that holds the queue.")]


class Started(AgentView):
    new: Annotated[bool, Field(description="This call recorded the agent.")]
    already_running: bool


class OneAgent(Request):
    name: Annotated[Name, Field(description=f"An agent's name in any case, or `{SELF}`.")]


class StartAgent(ChangeOptions):
    name: Name | None = None
    dir: Annotated[Directory | None, Field(description="Left out: the known agent's own.")] = None
    cwd: Annotated[Directory | None, Field(description="Used when no agent or `dir` gives one.")] = None
    runtime: RuntimeName | None = None
    inbox_only: bool | None = None
    resume: Annotated[bool, Field(description="Continue its last conversation.")] = False
    host: HostName | None = None
    caller_host: Annotated[HostName | None, Field(description="Used for a new agent, if it is a host.")] = None


class SetAgent(ChangeOptions, OneAgent):
    host: HostName | None = None
    rename: Name | None = None
    dir: Directory | None = None
    runtime: RuntimeName | None = None
    repo: Annotated[Repository | None, Field(description="Empty to own none.")] = None
    inbox_only: bool | None = None


class Watch(OneAgent):
    repos: Annotated[list[Repository], Field(min_length=1, max_length=200)]
    remove: bool = False


class TagAgent(OneAgent):
    tags: Annotated[list[Tag], Field(min_length=1, max_length=MAX_TAGS)]
    remove: bool = False


class Interrupted(Model):
    name: str
    interrupted: Annotated[bool, Field(description="False when no turn was running, and no key was pressed.")]


class Forgotten(Model):
    name: str
    cancelled: int


LIST_AGENTS = Operation(
    "list_agents", "router", Paged, Page[AgentView], "List the agents and what each is doing.",
    route="GET /api/agents", callers="agents",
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
TAG_AGENT = Operation(
    "tag_agent", "router", TagAgent, AgentView, "Add or remove an agent's tags.", route="POST /api/agents/{name}/tags"
)
PAUSE_AGENT = Operation(
    "pause_agent", "router", OneAgent, AgentView, "Hold an agent's queue. It keeps running, and messages are stored.",
    route="POST /api/agents/{name}/pause",
)  # fmt: skip
UNPAUSE_AGENT = Operation(
    "unpause_agent", "router", OneAgent, AgentView, "Let a paused agent's queue flow again.",
    route="POST /api/agents/{name}/unpause",
)  # fmt: skip
INTERRUPT_AGENT = Operation(
    "interrupt_agent", "router", OneAgent, Interrupted, "End an agent's running turn.",
    route="POST /api/agents/{name}/interrupt", timeout=30,
)  # fmt: skip
FORGET_AGENT = Operation(
    "forget_agent", "router", OneAgent, Forgotten, "Remove a stopped agent and cancel what waits for it.",
    route="DELETE /api/agents/{name}",
)  # fmt: skip
