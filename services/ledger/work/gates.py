"""A failing check is one task, however often it fails."""

import json
from pathlib import PurePosixPath

from sqlmodel import col, select

from services.ledger.context import Ledger
from services.ledger.work import plans, task_views, tasks
from services.ledger.work.actors import Actor, answers
from services.ledger.work.tables import Gate, Plan, Task
from services.ledger.work.wording import one_line
from shared.contracts import plans as contract
from shared.secrets import digest
from shared.topic import Topic

topic = Topic[Ledger]()


@answers(topic, contract.REPORT_CHECK)
def report_check(actor: Actor, check: contract.ReportCheck) -> contract.Checked:
    tx, key = actor.tx, digest(json.dumps([check.host, check.cwd, check.command]))
    gate = tx.find(Gate, key)
    task = gate and tx.get(Task, gate.task_id)
    if not (gate and task and task.status in plans.UNFINISHED):
        if check.exit_code == 0:
            return contract.Checked(task=None, failures=0)
        goal = f"Make `{one_line(check.command, 300)}` pass in {check.cwd}"
        made = tasks.create_task(
            actor, contract.CreateTask(plan_id=check.plan_id or _plan(actor, check.cwd), goal=goal)
        )
        tx.put(Gate, key, task_id=made.id, failures=0, notes="")
        gate, task = tx.get(Gate, key), tx.get(Task, made.id)
    if check.exit_code:
        said = f"Failure {gate.failures + 1}, with exit code {check.exit_code}:\n{check.output}".strip()
        # What people have added to the notes stays.
        kept = task.notes.replace(gate.notes, "", 1).strip()
        said = said[: max(0, tasks.MAX_NOTES - len(kept) - 1)].strip()
        tasks.update_task(actor, contract.UpdateTask(id=task.id, notes=kept, notes_append=said))
        tx.update(Gate, key, failures=gate.failures + 1, notes=said)
    elif task.status == "pending" and not task.waiting:  # One that is held is its holder's to finish.
        tasks.set_status(actor, contract.SetStatus(id=task.id, status="completed", result="The check passed."))
    return contract.Checked(
        task=task_views.views(actor, [tx.get(Task, task.id)])[0], failures=tx.get(Gate, key).failures
    )


def _plan(actor: Actor, cwd: str) -> str:
    title = f"Failing checks in {PurePosixPath(cwd).name[:200]}".strip()
    known = actor.tx.first(select(Plan).where(Plan.title == title, Plan.cwd == cwd, col(Plan.status).in_(plans.OPEN)))
    return (known or plans.create_plan(actor, contract.CreatePlan(title=title, cwd=cwd))).id
