"""Threads, the projects that they work in, and mentions."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import AliasChoices, Field, StringConstraints

from shared.contracts.agents import Directory, HostName, Name, OptionValue, RuntimeName
from shared.contracts.base import WITHOUT_NUL, Model, Operation, Page, Paged, Request
from shared.contracts.messages import Receipt, Text
from shared.contracts.timeline import Entry

ThreadKind = Literal["thread", "task", "aside"]
ThreadState = Literal["new", "queued", "working", "waiting_for_human", "completed", "failed", "interrupted", "crashed"]
Mode = Literal["plan", "ask", "edits", "auto", "bypass"]
"""From the narrowest to the widest."""

Line = Annotated[str, StringConstraints(strip_whitespace=True, max_length=200, pattern=r"^[^\x00-\x1f]*$")]
Key = Annotated[
    str | None,
    Field(min_length=1, max_length=200, pattern=WITHOUT_NUL, description="A repeat with this key is dropped."),
]
Provider = Annotated[
    RuntimeName | None,
    Field(validation_alias=AliasChoices("provider", "runtime"), description="A runtime, such as claude or codex."),
]


def without_references(prompt: str) -> str:
    before, opening, rest = prompt.rpartition("\n\n<references>\n")
    _, closing, after = rest.partition("\n</references>")
    return before + after if opening and closing else prompt


def as_typed(prompt: str) -> str:
    """Without the blocks that the hub adds to a message. They quote agents, whoever sent the message."""
    prompt = without_references(prompt)
    before, _, rest = prompt.partition("<handover>\n")
    _, closing, after = rest.rpartition("\n</handover>\n\n")
    return before + after if closing else prompt


class ProjectView(Model):
    id: str
    name: str
    slug: str
    dir: str
    host: str
    summary: str


class OneProject(Request):
    project: Annotated[Line, Field(min_length=1)]


class CreateProject(Request):
    path: Annotated[Directory, Field(description="A full path, `~/x`, or a name for a folder in the home folder.")]
    name: Line | None = None


class AddProject(CreateProject):
    host: HostName | None = None
    caller_host: HostName | None = None


class ProjectCreated(Model):
    id: Annotated[str, Field(description="The project's, or the ask's.")]
    outcome: Literal["added", "exists", "asked"]
    project: ProjectView | None = None
    note: str | None = None


class ThreadView(Model):
    id: str
    name: Annotated[str, Field(description="Its slug, and its name as an agent.")]
    title: str
    kind: ThreadKind
    state: ThreadState
    summary: str | None
    project: str | None
    dir: str
    branch: str | None
    merged: bool
    runtime: str
    model: str | None
    permission_mode: str
    running: bool
    launcher: str | None
    parent: str | None
    subthreads: int
    report: bool
    pinned: bool
    archived: bool
    active_at: datetime


class ThreadLaunched(ThreadView):
    new: Annotated[bool, Field(description="False when this repeated an earlier launch.")]
    message_id: str | None


class OneThread(Request):
    id: Annotated[Name, Field(validation_alias=AliasChoices("threadId", "id"), description="Its id or name.")]


class Delegate(Request):
    prompt: Annotated[Text, Field(description="The whole task: it sees nothing of your conversation.")]
    project: Annotated[Line | None, Field(description="From project_list. A bot must give one.")] = None
    title: Line | None = None
    worktree: Annotated[bool, Field(description="Work on a new branch, in a git worktree.")] = False
    provider: Provider = None
    model: OptionValue | None = None
    permission_mode: Annotated[Mode | None, Field(description="No wider than yours, which is the default.")] = None
    key: Key = None


class LaunchThread(Delegate):
    report: Annotated[bool, Field(description="Tell me each time its turn ends.")] = True
    subthread: Annotated[bool, Field(description="False for a top-level conversation, or another project.")] = True
    parent: Annotated[Name | None, Field(description="Left out: you.")] = None


class Fork(OneThread):
    prompt: Text | None = None
    title: Line | None = None
    worktree: bool = False
    key: Key = None


class SayToThread(OneThread):
    text: Text
    key: Key = None


class ListThreads(Paged):
    project: Line | None = None
    archived: Annotated[bool, Field(description="List the archived ones instead.")] = False


class ReadThread(OneThread):
    limit: Annotated[int, Field(ge=1, le=1000, description="How many of its last entries.")] = 20
    before: Annotated[int | None, Field(ge=0, lt=2**63, description="An entry's id, to read further back.")] = None


class Conversation(Model):
    id: str
    name: str
    thread: ThreadView | None
    items: list[Entry]


class AwaitThread(OneThread):
    wait: Annotated[float, Field(ge=0, le=60, description="Seconds.")] = 50


class Awaited(ThreadView):
    timed_out: bool
    reply: str | None


class ThreadInterrupted(ThreadView):
    interrupted: bool


class UpdateThread(OneThread):
    title: Line | None = None
    report: bool | None = None
    parent: Annotated[Line | None, Field(description="Empty for the top level.")] = None
    pinned: bool | None = None
    archived: bool | None = None
    provider: Provider = None
    model: Annotated[OptionValue | None, Field(description="Empty for the default.")] = None


class Removed(Model):
    name: str
    kept: Annotated[str | None, Field(description="A folder that was left in place, and why.")] = None


class Given(Model):
    to: list[str]
    started: Annotated[bool, Field(description="False: the conversation waits for their next message.")]


class Complete(Request):
    q: Annotated[Line, Field(pattern=r"^[@>%#]", description="The word so far, with its sigil.")]
    agent: Annotated[Name | None, Field(description="To whom the message is being written.")] = None
    limit: Annotated[int, Field(ge=1, le=100)] = 10


class Completion(Model):
    id: str
    kind: Literal["bot", "thread", "project", "room"]
    text: Annotated[str, Field(description="What to put in the message.")]
    title: str
    summary: str


LIST_PROJECTS = Operation(
    "list_projects", "router", Paged, Page[ProjectView], "List the owner's projects.",
    route="GET /api/projects", callers="agents",
)  # fmt: skip
ADD_PROJECT = Operation(
    "add_project", "router", AddProject, ProjectCreated, "Register a folder that exists as a project.",
    route="POST /api/projects", timeout=20,
)  # fmt: skip
CREATE_PROJECT = Operation(
    "create_project", "router", CreateProject, ProjectCreated,
    "Ask the owner to add a project, making its folder if need be. Their answer comes as a message.",
    route="POST /api/projects/requests", callers="agents", timeout=20,
)  # fmt: skip
REMOVE_PROJECT = Operation(
    "remove_project", "router", OneProject, ProjectView, "Take a project off the list. Its folder and threads stay.",
    route="DELETE /api/projects/{project}",
)  # fmt: skip
LAUNCH_THREAD = Operation(
    "launch_thread", "router", LaunchThread, ThreadLaunched,
    "Start a continuing conversation in a project. It reports each turn's end as a message, so end your own turn.",
    route="POST /api/threads", callers="agents", timeout=60,
)  # fmt: skip
DELEGATE_TASK = Operation(
    "delegate_task", "router", Delegate, ThreadLaunched,
    "Give one task to a new thread. Its result comes as a message, so end your own turn.",
    route="POST /api/threads/tasks", callers="agents", timeout=60,
)  # fmt: skip
LIST_THREADS = Operation(
    "list_threads", "router", ListThreads, Page[ThreadView], "List threads, the pinned and the newest first.",
    route="GET /api/threads", callers="agents",
)  # fmt: skip
READ_THREAD = Operation(
    "read_thread", "router", ReadThread, Conversation, "Read a thread's state, and its last prompts and replies.",
    route="GET /api/threads/{threadId}", callers="agents",
)  # fmt: skip
SEND_TO_THREAD = Operation(
    "send_to_thread", "router", SayToThread, Receipt, "Queue a message for a thread.",
    route="POST /api/threads/{threadId}/messages", callers="agents",
)  # fmt: skip
AWAIT_THREAD = Operation(
    "await_thread", "router", AwaitThread, Awaited, "Wait until a thread has finished, or needs the owner.",
    route="GET /api/threads/{threadId}/result", callers="agents", timeout=70,
)  # fmt: skip
INTERRUPT_THREAD = Operation(
    "interrupt_thread", "router", OneThread, ThreadInterrupted, "End a thread's running turn.",
    route="POST /api/threads/{threadId}/interrupt", callers="agents", timeout=30,
)  # fmt: skip
UPDATE_THREAD = Operation(
    "update_thread", "router", UpdateThread, ThreadView,
    "Change a thread; its provider and model only between turns. With no field, make its title anew.",
    route="PATCH /api/threads/{threadId}", callers="agents", timeout=40,
)  # fmt: skip
FORK_THREAD = Operation(
    "fork_thread", "router", Fork, ThreadLaunched, "Start a thread from a copy of a conversation.",
    route="POST /api/threads/{threadId}/fork", timeout=60,
)  # fmt: skip
ASK_ASIDE = Operation(
    "ask_aside", "router", SayToThread, ThreadLaunched, "Put a side question to a copy of a conversation.",
    route="POST /api/threads/{threadId}/aside", timeout=60,
)  # fmt: skip
GIVE = Operation(
    "give", "router", SayToThread, Given, "Hand a conversation to the bots, threads and projects that `text` mentions.",
    route="POST /api/threads/{threadId}/give",
)  # fmt: skip
DELETE_THREAD = Operation(
    "delete_thread", "router", OneThread, Removed, "Stop a thread and forget it. Unsaved work in a worktree is kept.",
    route="DELETE /api/threads/{threadId}", timeout=90,
)  # fmt: skip
COMPLETE_MENTION = Operation(
    "complete_mention", "router", Complete, Page[Completion], "What a mention could name, the best first.",
    route="GET /api/mentions",
)  # fmt: skip
