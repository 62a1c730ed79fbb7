"""Plans. A status only moves forward, and `ready` and `active` follow the tasks."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import PurePosixPath

import sqlalchemy as sa
from sqlmodel import col, select

from services.ledger.context import Ledger
from services.ledger.work import rows
from services.ledger.work.actors import Actor, answers
from services.ledger.work.tables import Plan, Task
from services.ledger.work.wording import some
from shared.contracts import plans as contract
from shared.contracts.plans import PlanView
from shared.contracts.sessions import Listing, One
from shared.database import Transaction
from shared.errors import Conflict, Invalid, NotFound
from shared.topic import Topic

topic = Topic[Ledger]()

OPEN = ("created", "ready", "active")
UNFINISHED = ("pending", "active")
_COMES_AFTER = {"complete": OPEN, "reviewed": ("complete",), "archived": ("reviewed",)}
_RECORDED = ("id", "title", "status", "cwd", "project", "review", "created_at", "touched_at")


def named(tx: Transaction, plan_id: str) -> Plan:
    if plan := tx.find(Plan, plan_id):
        return plan
    raise NotFound(f"There is no plan {plan_id!r}; `backline plan list` shows them, and `create_plan` makes one.")


def slug(name: str) -> str:
    """C, C++ and C# stay three."""
    return "-".join(re.findall(r"[^\W_]+[+#]*", unicodedata.normalize("NFC", name).casefold()))


def _views(actor: Actor, plans: Sequence[Plan]) -> list[PlanView]:
    counts = defaultdict[str, dict[str, int]](lambda: dict.fromkeys((*UNFINISHED, "completed", "abandoned"), 0))
    kinds = col(Task.plan_id), col(Task.status)
    query = sa.select(*kinds, sa.func.count()).where(kinds[0].in_([plan.id for plan in plans])).group_by(*kinds)
    for plan_id, status, count in actor.tx.execute(query):
        counts[plan_id][status] = count
    stirred = actor.now - actor.ledger.settings.ledger_dormant_days * 86400
    return [
        PlanView(
            **{name: getattr(plan, name) for name in _RECORDED},
            dormant=plan.status in OPEN and plan.touched_at < stirred,
            tasks=counts[plan.id],
        )
        for plan in plans
    ]


@answers(topic, contract.CREATE_PLAN)
def create_plan(actor: Actor, request: contract.CreatePlan) -> PlanView:
    cwd = request.cwd or actor.session.cwd
    project = slug(request.project or PurePosixPath(cwd or "").name) or None
    times = {"created_at": actor.now, "touched_at": actor.now}
    plan = rows.append(
        actor.tx, Plan, title=request.title, status="created", cwd=cwd, project=project, children=0, **times
    )
    return _views(actor, [plan])[0]


@answers(topic, contract.GET_PLAN)
def get_plan(actor: Actor, request: One) -> PlanView:
    return _views(actor, [named(actor.tx, request.id)])[0]


@answers(topic, contract.LIST_PLANS)
def list_plans(actor: Actor, request: contract.ListPlans) -> Listing[PlanView]:
    query = select(Plan).where(Plan.status == request.status if request.status else Plan.status != "archived")
    if request.project:
        query = query.where(Plan.project == slug(request.project))
    found, more = rows.page(actor.tx, query, request)
    return Listing(items=_views(actor, found), next=more)


@answers(topic, contract.SET_PLAN_STATUS)
def set_plan_status(actor: Actor, request: contract.SetPlanStatus) -> PlanView:
    plan, status = named(actor.tx, request.id), request.status
    if request.review and status != "reviewed":
        raise Invalid("A review is written when the plan becomes `reviewed`; leave it out until then.")
    if status == plan.status and request.review in (None, plan.review):
        return _views(actor, [plan])[0]
    if status not in _COMES_AFTER:
        raise Conflict(f"A plan is `{status}` because of its tasks; you can set complete, reviewed and archived.")
    if plan.status not in _COMES_AFTER[status]:
        raise Conflict(f"This plan is {plan.status}, and goes only forward: complete, then reviewed, then archived.")
    if status == "reviewed" and not request.review:
        raise Invalid("A reviewed plan has a review; give its text as `review`.")
    unfinished = select(Task.address).where(Task.plan_id == plan.id, col(Task.status).in_(UNFINISHED))
    if addresses := actor.tx.execute(unfinished).scalars().all():
        raise Conflict(f"This plan has open tasks ({some(addresses)}); complete or abandon them first.")
    actor.tx.update(Plan, plan.id, status=status, review=request.review or plan.review, touched_at=actor.now)
    return get_plan(actor, One(id=plan.id))
