"""Finding tasks, and showing them."""

from collections import defaultdict
from collections.abc import Sequence

import sqlalchemy as sa
from sqlalchemy import bindparam
from sqlmodel import col, select

from services.ledger.context import Ledger
from services.ledger.work import issues, plans, rows
from services.ledger.work.actors import Actor, answers
from services.ledger.work.tables import Dependency, Session, Task
from shared.contracts import plans as contract
from shared.contracts.plans import Abandoned, TaskDetail, TaskView
from shared.contracts.sessions import Listing, One
from shared.database import Transaction
from shared.errors import NotFound
from shared.topic import Topic

topic = Topic[Ledger]()

READY = select(Task).where(Task.status == "pending", Task.waiting == 0)
ORPHANED = (col(Task.status) == "active") & sa.exists().where(
    col(Session.id) == Task.session_id, col(Session.status) != "active"
)
_AT = select(Task).where(Task.plan_id == bindparam("plan_id"), Task.address == bindparam("address"))
_NEEDS = select(Dependency).where(col(Dependency.task_id).in_(bindparam("ids", expanding=True)))
_ABANDONED = (
    select(Task).where(Task.under == bindparam("under"), Task.status == "abandoned").order_by(col(Task.seq).desc())
).limit(20)
_RECORDED = ("id", "plan_id", "address", "goal", "status", "session_id", "result", "abandon_reason", "notes", "since")


def named(tx: Transaction, name: str, plan_id: str | None = None) -> Task:
    """By its id, as PLAN:ADDRESS, or by its address if the plan is known."""
    plan, _, address = name.rpartition(":")
    if task := tx.find(Task, name) or tx.first(_AT, plan_id=plan or plan_id, address=address):
        return task
    raise NotFound(f"There is no task {name!r}; give its id, or PLAN_ID:ADDRESS. `backline plan show` lists them.")


def views(actor: Actor, tasks: Sequence[Task]) -> list[TaskView]:
    needs = defaultdict[str, list[str]](list)
    for dependency in actor.tx.all(_NEEDS, ids=[task.id for task in tasks]):
        needs[dependency.task_id].append(dependency.needs)
    sessions = {each: actor.tx.get(Session, each) for each in {task.session_id for task in tasks} if each}

    def view(task: Task) -> TaskView:
        session = sessions.get(task.session_id or "")
        return TaskView(
            **{name: getattr(task, name) for name in _RECORDED},
            parent_id=None if task.under == task.plan_id else task.under,
            depends_on=needs[task.id],
            ready=task.status == "pending" and not task.waiting,
            orphaned=task.status == "active" and session is not None and session.status != "active",
            holder=session.name if session else None,
            owner=task.owner and actor.name_of(task.owner),
            issue=task.issue_url and issues.short(task.issue_url),
            issue_url=task.issue_url,
        )

    return [*map(view, tasks)]


def detail(actor: Actor, task_id: str, unblocked: Sequence[str] = ()) -> TaskDetail:
    task = actor.tx.get(Task, task_id)
    siblings = [
        Abandoned.model_validate(each, from_attributes=True)
        for each in actor.tx.all(_ABANDONED, under=task.under)
        if each.id != task.id
    ]
    return TaskDetail(**dict(views(actor, [task])[0]), abandoned_siblings=siblings, unblocked=list(unblocked))


@answers(topic, contract.GET_TASK)
def get_task(actor: Actor, request: One) -> TaskDetail:
    return detail(actor, named(actor.tx, request.id).id)


@answers(topic, contract.READY_TASKS)
def ready_tasks(actor: Actor, request: contract.ReadyTasks) -> Listing[TaskView]:
    query = READY.where(Task.plan_id == plans.named(actor.tx, request.plan_id).id) if request.plan_id else READY
    found, more = rows.page(actor.tx, query, request)
    return Listing(items=views(actor, found), next=more)


@answers(topic, contract.LIST_TASKS)
def list_tasks(actor: Actor, request: contract.ListTasks) -> Listing[TaskView]:
    query = select(Task)
    if request.plan_id:
        query = query.where(Task.plan_id == plans.named(actor.tx, request.plan_id).id)
    if request.status:
        query = query.where(Task.status == request.status)
    if request.orphaned is not None:
        query = query.where(ORPHANED if request.orphaned else ~ORPHANED)
    if request.issue:
        query = query.where(Task.issue_url == issues.url(request.issue, actor.repo))
    found, more = rows.page(actor.tx, query, request)
    return Listing(items=views(actor, found), next=more)
