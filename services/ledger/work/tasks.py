"""Making and changing tasks. Transactions run one after another, so of several who take a task, the first has it."""

from typing import Any

from sqlalchemy import bindparam
from sqlmodel import col, or_, select

from services.ledger.context import Ledger
from services.ledger.work import claims, dependencies, issues, plans, rows
from services.ledger.work.actors import Actor, answers
from services.ledger.work.tables import Plan, Session, Task
from services.ledger.work.task_views import ORPHANED, READY, detail, named
from services.ledger.work.wording import since, some, task_words
from shared.contracts import plans as contract
from shared.contracts.plans import TaskDetail
from shared.errors import Conflict, Invalid, NotFound, TooLarge
from shared.topic import Topic

topic = Topic[Ledger]()

MAX_DEPTH, MAX_NOTES = 50, 20_000
_FREE = READY.where(or_(col(Task.owner).is_(None), Task.owner == bindparam("taker"))).order_by(col(Task.seq)).limit(1)


def _owner_and_issue(actor: Actor, request: contract.CreateTask | contract.UpdateTask) -> dict[str, Any]:
    """Those that are given. An empty one is cleared."""
    given: dict[str, Any] = {}
    if request.owner is not None:
        given["owner"] = actor.holder_named(request.owner) if request.owner else None
    if request.issue is not None:
        given["issue_url"] = issues.url(request.issue, actor.repo) if request.issue else None
    return given


@answers(topic, contract.CREATE_TASK)
def create_task(actor: Actor, request: contract.CreateTask) -> TaskDetail:
    tx, plan = actor.tx, plans.named(actor.tx, request.plan_id)
    if plan.status not in plans.OPEN:
        raise Conflict(f"That plan is {plan.status} and takes no more tasks; start another with `create_plan`.")
    parent = named(tx, request.parent, plan.id) if request.parent else None
    if parent and parent.plan_id != plan.id:
        raise Invalid(f"The parent is in plan {parent.plan_id}; give that as `plan_id`, or choose another parent.")
    if parent and parent.address.count(".") + 1 >= MAX_DEPTH:
        raise TooLarge(f"Tasks nest {MAX_DEPTH} deep at most; choose a parent further up.")
    needs, number = dependencies.named(tx, request.depends_on or (), plan.id), (parent or plan).children + 1
    task = rows.append(
        tx,
        Task,
        plan_id=plan.id,
        under=(parent or plan).id,
        address=f"{parent.address}.{number}" if parent else str(number),
        children=0,
        goal=request.goal,
        status="pending",
        waiting=dependencies.count_open(needs),
        created_by=actor.holder,
        notes=request.notes or "",
        since=actor.now,
        **_owner_and_issue(actor, request),
    )
    dependencies.add(tx, task.id, needs)
    if parent:
        tx.update(Task, parent.id, children=number)
    status = "ready" if plan.status == "created" else plan.status
    tx.update(Plan, plan.id, status=status, children=plan.children + (not parent), touched_at=actor.now)
    tx.update(Session, actor.session.id, tasks_created=actor.session.tasks_created + 1)
    return detail(actor, task.id)


@answers(topic, contract.UPDATE_TASK)
def update_task(actor: Actor, request: contract.UpdateTask) -> TaskDetail:
    task = named(actor.tx, request.id)
    notes = "\n".join(filter(None, [task.notes if request.notes is None else request.notes, request.notes_append]))
    if len(notes) > MAX_NOTES:
        raise TooLarge(f"A task's notes hold {MAX_NOTES:,} characters; replace them with shorter ones.")
    if request.depends_on is not None:
        dependencies.replace(actor.tx, task, dependencies.named(actor.tx, request.depends_on, task.plan_id))
    actor.tx.update(Task, task.id, notes=notes, **_owner_and_issue(actor, request))
    actor.tx.update(Plan, task.plan_id, touched_at=actor.now)
    return detail(actor, task.id)


@answers(topic, contract.SET_STATUS)
def set_status(actor: Actor, request: contract.SetStatus) -> TaskDetail:
    tx, task, status = actor.tx, named(actor.tx, request.id), request.status
    if request.result and status != "completed":
        raise Invalid("A result is final, and comes with `completed`. Until then, put progress in the task's notes.")
    if bool(request.reason) != (status == "abandoned"):
        raise Invalid("Abandoning needs a `reason`, which the task's siblings will see; no other status takes one.")
    if task.status not in plans.UNFINISHED:
        return _finished_again(actor, task, request)
    _refuse_if_held(actor, task, status)
    if status in ("active", "completed"):
        dependencies.refuse_if_waiting(tx, task)
    outcome = {"result": request.result or None, "abandon_reason": request.reason or None}
    session_id = None if status == "pending" else actor.session.id
    tx.update(Task, task.id, status=status, session_id=session_id, since=actor.now, **outcome)
    started = {"status": "active"} if status in ("active", "completed") else {}
    tx.update(Plan, task.plan_id, touched_at=actor.now, **started)
    if status == "active":
        claims.inherit(actor, claims.OF_A_TASK, task.id)
    else:
        claims.release_for_task(actor, task.id)
    if request.reason:
        dependencies.abandoned(actor, task, request.reason)
    return detail(actor, task.id, dependencies.completed(actor, task) if status == "completed" else ())


def _finished_again(actor: Actor, task: Task, request: contract.SetStatus) -> TaskDetail:
    """A repeat is harmless, and a result that was left out may follow once."""
    said, recorded = request.result or request.reason, task.result or task.abandon_reason
    if request.status != task.status or (said and recorded and said != recorded):
        raise Conflict(
            f"Task {task.address} is {task.status}, and that is final. Add to its notes, or make a new task."
        )
    if said and not recorded:
        actor.tx.update(Task, task.id, result=said)
    return detail(actor, task.id)


def _refuse_if_held(actor: Actor, task: Task, status: str) -> None:
    holder = actor.tx.find(Session, task.session_id)
    if not holder or holder.status != "active":
        return
    # Subagents share a session, so even its own holder cannot take it twice.
    if status == "active" or not (holder.holder == actor.holder or actor.is_person):
        yours = ", which is yours" * (holder.holder == actor.holder)
        raise Conflict(
            f"Task {task.address} is already held by {holder.name} (session {holder.id}{yours}), {since(task.since)}. "
            "Take another with `take_task`."
        )


@answers(topic, contract.TAKE_TASK)
def take_task(actor: Actor, request: contract.InPlan) -> TaskDetail:
    within = [col(Task.plan_id) == plans.named(actor.tx, request.plan_id).id] if request.plan_id else []
    if task := actor.tx.first(_FREE.where(*within) if within else _FREE, taker=actor.holder):
        return set_status(actor, contract.SetStatus(id=task.id, status="active"))
    if orphans := actor.tx.all(select(Task).where(*within, ORPHANED).limit(5)):
        listed = some([*map(task_words, orphans)])
        raise NotFound(
            f"No task is ready for you. These are orphaned, and `set_status` active takes one over: {listed}."
        )
    raise NotFound("No task is ready for you: each is finished, held, waiting for another, or someone else's.")
