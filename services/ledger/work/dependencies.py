"""What a task waits for. Each keeps a count, so that finding the ready ones reads no dependency."""

from collections import defaultdict, deque
from collections.abc import Sequence

import sqlalchemy as sa
from sqlalchemy import bindparam
from sqlmodel import col, select

from services.ledger.work import task_views
from services.ledger.work.actors import Actor
from services.ledger.work.tables import Dependency, Task
from services.ledger.work.wording import quoted, some, task_words
from shared.database import Transaction
from shared.errors import Conflict

_ADD = sa.insert(Dependency)
_DEPENDANTS = (
    select(Task).join(Dependency, col(Dependency.task_id) == Task.id).where(Dependency.needs == bindparam("id"))
)


def named(tx: Transaction, names: Sequence[str], plan_id: str) -> list[Task]:
    return list({task.id: task for task in (task_views.named(tx, name, plan_id) for name in names)}.values())


def count_open(needs: Sequence[Task]) -> int:
    return sum(each.status != "completed" for each in needs)


def add(tx: Transaction, task_id: str, needs: Sequence[Task]) -> None:
    for each in needs:
        tx.execute(_ADD, task_id=task_id, needs=each.id)


def replace(tx: Transaction, task: Task, needs: Sequence[Task]) -> None:
    if cycle := _cycle(tx, task.id, {each.id for each in needs}):
        shown = cycle if len(cycle) <= 40 else [*cycle[:20], "", *cycle[-20:]]
        path = " → ".join(_label(tx.get(Task, each), task) if each else "…" for each in shown)
        raise Conflict(f"That would make a cycle, each task waiting for the next: {path}. Drop one of those links.")
    if task.status != "pending":
        raise Conflict(f"Task {task.address} is {task.status}; only a pending task's dependencies can change.")
    tx.execute(sa.delete(Dependency).where(col(Dependency.task_id) == task.id))
    add(tx, task.id, needs)
    tx.update(Task, task.id, waiting=count_open(needs))


def _label(task: Task, seen_from: Task) -> str:
    return f"{task.address} ({task.id})" if task.plan_id == seen_from.plan_id else f"{task.plan_id}:{task.address}"


def _cycle(tx: Transaction, task_id: str, needs: set[str]) -> list[str] | None:
    """The shortest way back to the task, through whatever already waits for it."""
    edge = sa.select(col(Dependency.task_id), col(Dependency.needs))
    above = edge.where(col(Dependency.needs) == task_id).cte(recursive=True)
    above = above.union(edge.join(above, col(Dependency.needs) == above.c.task_id))
    waiting_for = defaultdict[str, list[str]](list)
    for waiter, needed in tx.execute(sa.select(above)):
        waiting_for[needed].append(waiter)
    towards, pending = {task_id: task_id}, deque([task_id])
    while pending:
        if (here := pending.popleft()) in needs:
            path = [task_id, here]
            while path[-1] != task_id:
                path.append(towards[path[-1]])
            return path
        for waiter in waiting_for[here]:
            if waiter not in towards:
                towards[waiter] = here
                pending.append(waiter)
    return None


def refuse_if_waiting(tx: Transaction, task: Task) -> None:
    if task.waiting:
        needs = select(Task).join(Dependency, col(Dependency.needs) == Task.id).where(Dependency.task_id == task.id)
        unmet = [f"{_label(each, task)} is {each.status}" for each in tx.all(needs) if each.status != "completed"]
        raise Conflict(
            f"Task {task.address} depends on others that are not completed: {some(unmet)}. "
            "Take one from `ready_tasks`, or change its `depends_on`."
        )


def completed(actor: Actor, task: Task) -> list[str]:
    """Returns the tasks that this has made ready."""
    waiters = actor.tx.all(_DEPENDANTS, id=task.id)
    for waiter in waiters:
        actor.tx.update(Task, waiter.id, waiting=waiter.waiting - 1)
    ready = [waiter for waiter in waiters if waiter.waiting == 1 and waiter.status == "pending"]
    _tell_owners(actor, ready, f"has completed {task_words(task)}. With that last dependency done, these are ready")
    return [waiter.id for waiter in ready]


def abandoned(actor: Actor, task: Task, reason: str) -> None:
    stuck = [waiter for waiter in actor.tx.all(_DEPENDANTS, id=task.id) if waiter.status == "pending"]
    why = f"has abandoned {task_words(task)}, saying {quoted(reason)}"
    _tell_owners(actor, stuck, f"{why}. These cannot start until their `depends_on` changes")


def _tell_owners(actor: Actor, tasks: Sequence[Task], news: str) -> None:
    """One message each. The caller has its own answer."""
    by_owner = defaultdict[str, list[str]](list)
    for task in tasks:
        by_owner[task.owner or task.created_by].append(task_words(task))
    for owner in by_owner.keys() - {actor.holder}:
        actor.tell(owner, f"Ledger: {actor.session.name} {news}: {some(by_owner[owner])}.")
