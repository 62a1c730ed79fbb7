"""The ledger's plans, and their trees of tasks."""

import re
from datetime import datetime
from typing import Annotated, Literal

from pydantic import AliasChoices, BeforeValidator, Field

from shared.contracts.agents import Directory
from shared.contracts.base import WITHOUT_NUL, Model, Operation, Paged, Request
from shared.contracts.sessions import Answer, Id, Line, Listing, One, Text

MAX_DEPENDENCIES = 200
MAX_GATE_OUTPUT = 4000


def spelled(**synonyms: str) -> BeforeValidator:
    """A status in any case, or by another word that people use for it."""

    def read(value: object) -> object:
        if not isinstance(value, str):
            return value
        word = re.sub("[ -]", "_", value.strip().lower())
        return synonyms.get(word, word)

    return BeforeValidator(read)


PlanStatus = Annotated[
    Literal["created", "ready", "active", "complete", "reviewed", "archived"],
    spelled(completed="complete", done="complete"),
]
TaskStatus = Annotated[
    Literal["pending", "active", "completed", "abandoned"],
    spelled(complete="completed", done="completed", in_progress="active", todo="pending", open="pending"),
]
Ids = Annotated[list[Id], Field(max_length=MAX_DEPENDENCIES)]
_DEPENDS_ON = Field(validation_alias=AliasChoices("depends_on", "dependsOn"))


class CreatePlan(Request):
    title: Line
    cwd: Directory | None = None
    project: Line | None = None


class SetPlanStatus(Request):
    id: Annotated[Id, Field(validation_alias=AliasChoices("id", "plan_id"))]
    status: PlanStatus
    review: Text | None = None


class ListPlans(Paged):
    status: Annotated[PlanStatus | None, Field(description="Left out: all but archived.")] = None
    project: Line | None = None


class PlanView(Answer):
    id: str
    title: str
    status: PlanStatus
    dormant: bool
    cwd: str | None
    project: str | None
    review: str | None
    tasks: Annotated[dict[str, int], Field(description="How many have each status.")]
    created_at: datetime
    touched_at: datetime


class CreateTask(Request):
    plan_id: Id
    goal: Annotated[Text, Field(min_length=1)]
    parent: Annotated[Id | None, Field(validation_alias=AliasChoices("parent", "parent_id"))] = None
    depends_on: Annotated[Ids | None, _DEPENDS_ON] = None
    owner: Id | None = None
    notes: Text | None = None
    issue: Id | None = None


class UpdateTask(One):
    notes: Text | None = None
    notes_append: Text | None = None
    depends_on: Annotated[Ids | None, _DEPENDS_ON] = None
    owner: Id | None = None
    issue: Id | None = None


class SetStatus(One):
    status: TaskStatus
    result: Text | None = None
    reason: Annotated[Text | None, Field(validation_alias=AliasChoices("reason", "abandon_reason"))] = None


class InPlan(Request):
    plan_id: Id | None = None


class ReadyTasks(Paged, InPlan):
    limit: Annotated[int, Field(ge=1, le=1000)] = 50


class ListTasks(Paged, InPlan):
    status: TaskStatus | None = None
    orphaned: bool | None = None
    issue: Id | None = None


class Abandoned(Model):
    id: str
    address: str
    goal: str
    abandon_reason: str


class TaskView(Model):
    id: str
    plan_id: str
    address: str
    goal: str
    status: TaskStatus
    parent_id: str | None
    depends_on: list[str]
    ready: bool
    orphaned: Annotated[bool, Field(description="Active, but its holder's session has ended.")]
    holder: str | None
    session_id: str | None
    owner: str | None
    result: str | None
    abandon_reason: str | None
    notes: str
    issue: str | None
    issue_url: str | None
    since: Annotated[datetime, Field(description="When it got this status.")]


class TaskDetail(TaskView, Answer):
    abandoned_siblings: list[Abandoned]
    unblocked: Annotated[list[str], Field(description="Tasks that this call made ready.")]


class ReportCheck(Request):
    command: Annotated[Text, Field(min_length=1)]
    cwd: Directory
    host: Id = ""
    exit_code: Annotated[int, Field(ge=-255, le=255)]
    output: Annotated[str, Field(max_length=MAX_GATE_OUTPUT, pattern=WITHOUT_NUL)] = ""
    plan_id: Id | None = None


class Checked(Answer):
    task: TaskView | None
    failures: int


CREATE_PLAN = Operation(
    "create_plan", "ledger", CreatePlan, PlanView, "Start a plan.",
    route="POST /api/ledger/plans", callers="visitors",
)  # fmt: skip
SET_PLAN_STATUS = Operation(
    "set_plan_status", "ledger", SetPlanStatus, PlanView, "Finish a plan: complete, reviewed, archived.",
    route="POST /api/ledger/plans/{id}/status", callers="visitors",
)  # fmt: skip
LIST_PLANS = Operation(
    "list_plans", "ledger", ListPlans, Listing[PlanView], "List plans.",
    route="GET /api/ledger/plans", callers="visitors",
)  # fmt: skip
GET_PLAN = Operation(
    "get_plan", "ledger", One, PlanView, "Read a plan.", route="GET /api/ledger/plans/{id}", callers="visitors"
)
CREATE_TASK = Operation(
    "create_task", "ledger", CreateTask, TaskDetail, "Add a task to a plan.",
    route="POST /api/ledger/tasks", callers="visitors",
)  # fmt: skip
UPDATE_TASK = Operation(
    "update_task", "ledger", UpdateTask, TaskDetail, "Change a task's given fields.",
    route="PATCH /api/ledger/tasks/{id}", callers="visitors",
)  # fmt: skip
SET_STATUS = Operation(
    "set_status", "ledger", SetStatus, TaskDetail, "Take, finish or give back a task. Abandoning needs a reason.",
    route="POST /api/ledger/tasks/{id}/status", callers="visitors",
)  # fmt: skip
GET_TASK = Operation(
    "get_task", "ledger", One, TaskDetail, "Read a task.", route="GET /api/ledger/tasks/{id}", callers="visitors"
)
LIST_TASKS = Operation(
    "list_tasks", "ledger", ListTasks, Listing[TaskView], "List tasks.",
    route="GET /api/ledger/tasks", callers="visitors",
)  # fmt: skip
READY_TASKS = Operation(
    "ready_tasks", "ledger", ReadyTasks, Listing[TaskView], "List tasks that can start.",
    route="GET /api/ledger/ready", callers="visitors",
)  # fmt: skip
TAKE_TASK = Operation(
    "take_task", "ledger", InPlan, TaskDetail, "Take the next ready task.",
    route="POST /api/ledger/take", callers="visitors",
)  # fmt: skip
REPORT_CHECK = Operation(
    "report_check", "ledger", ReportCheck, Checked, "Record a check's outcome. Its failures share one task.",
    route="POST /api/ledger/gate", callers="visitors",
)  # fmt: skip
