"""Bots, and what the router asks of the bots service and of a terminal for them."""

from typing import Annotated, Literal

from pydantic import Field, StringConstraints

from shared.contracts import threads
from shared.contracts.agents import AgentView, ChangeOptions, HostName, Name, OneAgent, OptionValue, RuntimeName
from shared.contracts.base import WITHOUT_NUL, AnyOperation, Event, Model, Operation, Page, Paged, Request, SettingsPart

MAX_PERSONA = 8000

Mood = Literal["sleep", "idle", "work", "think", "wait", "talk", "error", "away"]
PersonaText = Annotated[str, StringConstraints(strip_whitespace=True, max_length=MAX_PERSONA, pattern=WITHOUT_NUL)]
LookSeed = Annotated[int, Field(ge=0, lt=2**31, description="A number that picks its fur, pattern and eyes.")]


class BotSettings(SettingsPart):
    bots_idle_seconds: float = Field(
        900, ge=0.1, le=366 * 86400, description="How long a bot or a thread is idle before its CLI is stopped."
    )
    threads_max_running: int = Field(8, ge=1, le=1000, description="How many threads may run at once.")


class Look(Model):
    seed: int
    fur: str
    pattern: str
    eyes: str


class PersonaView(Model):
    persona: str
    look: Look


class BotView(PersonaView, AgentView):
    mood: Mood
    asleep: Annotated[bool, Field(description="It is not running, and a message will start it.")]
    crashed: bool
    parent: Annotated[str | None, Field(description="The agent that created it.")]
    summary: str


class CreateBot(ChangeOptions):
    name: Name = "assistant"
    persona: Annotated[PersonaText, Field(description="Empty for a general-purpose bot.")] = ""
    look: LookSeed | None = None
    runtime: RuntimeName | None = None
    inbox_only: bool = False
    host: HostName | None = None


class CreateSubBot(Request):
    name: Name
    persona: Annotated[PersonaText, Field(min_length=1, description="Its role, written to it.")]
    provider: threads.Provider = None
    model: OptionValue | None = None


class SetBot(ChangeOptions, OneAgent):
    persona: Annotated[PersonaText | None, Field(description="Empty for a general-purpose bot.")] = None
    look: LookSeed | None = None
    rename: Name | None = None
    runtime: RuntimeName | None = None
    inbox_only: bool | None = None
    new_conversation: bool = False


class PersonaChosen(Event):
    consumer = "bots"
    agent_id: str
    persona: str | None
    look: int | None


class AgentMade(Event):
    """A thread, or a bot that an agent created."""

    consumer = "bots"
    agent_id: str
    maker_id: str | None
    checkout: str | None


class Whose(Request):
    agent_ids: list[str]


class Personas(Model):
    by_agent: dict[str, PersonaView]


class MakeHome(Request):
    agent_id: str


class FindFolder(Request):
    path: str
    make: bool = False


class Folder(Model):
    dir: str


class Branches(Request):
    checkout: str
    names: list[str]


class MergedBranches(Model):
    names: list[str]


LIST_BOTS = Operation(
    "list_bots", "router", Paged, Page[BotView], "List the bots.", route="GET /api/bots", callers="agents"
)
GET_BOT = Operation(
    "get_bot", "router", OneAgent, BotView, "Read one bot.", route="GET /api/bots/{name}", callers="agents"
)
CREATE_BOT = Operation(
    "create_bot", "router", CreateBot, BotView, "Create a bot. Its CLI starts with its first message.",
    route="POST /api/bots", timeout=30,
)  # fmt: skip
CREATE_SUB_BOT = Operation(
    "create_sub_bot", "router", CreateSubBot, BotView,
    "Create a bot for a lasting role. For one piece of work, launch a thread instead.",
    route="POST /api/sub-bots", callers="agents", timeout=30,
)  # fmt: skip
SET_BOT = Operation("set_bot", "router", SetBot, BotView, "Change a bot.", route="PATCH /api/bots/{name}", timeout=40)
REMOVE_BOT = Operation(
    "remove_bot", "router", OneAgent, threads.Removed, "Stop a bot and forget it. Its home folder stays.",
    route="DELETE /api/bots/{name}", timeout=40,
)  # fmt: skip
READ_PERSONAS = Operation("read_personas", "bots", Whose, Personas, "These bots' personas and looks.", timeout=5)
MAKE_HOME = Operation("make_home", "terminal", MakeHome, Folder, "Make a bot's home folder. A repeat is safe.")
FIND_FOLDER = Operation("find_folder", "terminal", FindFolder, Folder, "Resolve a folder that may not exist yet.")
FIND_MERGED = Operation(
    "find_merged", "terminal", Branches, MergedBranches, "Which of these branches have been merged.", timeout=60
)

TOOL_SETS: dict[str, dict[str, AnyOperation]] = {
    "threads": {
        "thread_launch": threads.LAUNCH_THREAD,
        "delegate_task": threads.DELEGATE_TASK,
        "thread_list": threads.LIST_THREADS,
        "thread_read": threads.READ_THREAD,
        "thread_send": threads.SEND_TO_THREAD,
        "thread_wait": threads.AWAIT_THREAD,
        "thread_interrupt": threads.INTERRUPT_THREAD,
        "thread_update": threads.UPDATE_THREAD,
    },
    "projects": {"project_list": threads.LIST_PROJECTS, "project_create": threads.CREATE_PROJECT},
    "bots": {"bot_create": CREATE_SUB_BOT},
}
