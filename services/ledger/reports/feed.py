"""Agents post reports, and everyone reads the latest of each."""

import time

import sqlalchemy as sa
from sqlalchemy.orm import aliased
from sqlmodel import col, select
from sqlmodel.sql.expression import SelectOfScalar

from services.ledger.context import Ledger
from services.ledger.reports.tables import Report
from shared.contracts import reports as contract
from shared.contracts.agents import INSPECT_AGENT, AgentView, OneAgent
from shared.contracts.base import Call, Page, moment
from shared.contracts.reports import Reported, ReportView, Update
from shared.database import Transaction
from shared.errors import NotAllowed
from shared.ids import new_id
from shared.team import Member
from shared.topic import PRUNE_ROWS, Topic

topic = Topic[Ledger]()

# The same report again within this time is a retry.
REPEAT_SECONDS = 60
PARTS = ("goal", "done", "blockers", "next")


def _newest_first(agent_id: str) -> SelectOfScalar[Report]:
    return select(Report).where(Report.agent_id == agent_id).order_by(col(Report.seq).desc())


@topic.handles(contract.POST_REPORT)
async def post_report(ledger: Ledger, request: contract.PostReport, call: Call) -> Reported:
    if not (agent_id := call.agent_id):
        raise NotAllowed("A report is an agent's own; run this in its pane, or read reports with `backline updates`.")
    parts = {part: getattr(request, part).replace("\r\n", "\n") for part in PARTS}

    def store(tx: Transaction) -> Reported:
        now, last = time.time(), tx.first(_newest_first(agent_id).limit(1))
        if last and now - last.at < REPEAT_SECONDS and parts == {part: getattr(last, part) for part in PARTS}:
            return Reported(id=last.id)
        tx.insert(Report, id=(report_id := new_id()), agent_id=agent_id, at=now, **parts)
        text = "\n\n".join(_section(part, said) for part, said in parts.items() if said)
        ledger.outbox.add(tx, contract.ReportPosted(id=report_id, agent_id=agent_id, text=text, at=now))
        return Reported(id=report_id)

    return await ledger.database.run(store)


def _section(part: str, said: str) -> str:
    """A list or a code block must start its own line."""
    return f"**{part.title()}:**" + ("\n" if "\n" in said else " ") + said


def _view(report: Report) -> ReportView:
    parts = {part: getattr(report, part) for part in PARTS}
    return ReportView(id=report.id, at=moment(report.at), age_seconds=max(0, int(time.time() - report.at)), **parts)


@topic.handles(contract.LIST_UPDATES)
async def list_updates(ledger: Ledger, request: contract.ListUpdates, call: Call) -> Page[Update]:
    if not request.agent:
        return await ledger.database.run(lambda tx: _latest_of_each(tx, request))
    agent = AgentView.model_validate_json(await ledger.bus.call_raw(INSPECT_AGENT, OneAgent(name=request.agent), call))
    query, before = _newest_first(agent.id).limit(request.limit + 1), request.position()
    rows = await ledger.database.run(lambda tx: tx.all(query.where(Report.seq < before) if before else query))
    page = rows[: request.limit]
    views: list[ReportView | None] = [*map(_view, page)] or [None]
    items = [Update(agent=agent.name, agent_id=agent.id, report=view) for view in views]
    return Page(items=items, next=str(page[-1].seq) if len(rows) > len(page) else None)


def _latest_of_each(tx: Transaction, request: contract.ListUpdates) -> Page[Update]:
    by_name = select(Member).where(Member.name_key > (request.after or "")).order_by(col(Member.name_key))
    members = tx.all(by_name.limit(request.limit + 1))
    page = members[: request.limit]
    newest = select(sa.func.max(Report.seq)).where(Report.agent_id == Member.id).scalar_subquery()
    chosen = select(newest).where(col(Member.id).in_([member.id for member in page]))
    reports = select(Report).where(col(Report.seq).in_(tx.execute(chosen).scalars().all()))
    latest = {report.agent_id: _view(report) for report in tx.all(reports)}
    items = [Update(agent=member.name, agent_id=member.id, report=latest.get(member.id)) for member in page]
    return Page(items=items, next=page[-1].name_key if len(members) > len(page) else None)


def forget(ledger: Ledger, tx: Transaction, before: Member | None, after: Member | None) -> None:
    if before and not after:
        tx.execute(sa.delete(Report).where(col(Report.agent_id) == before.id))


@topic.prunes
def prune(tx: Transaction, before: float) -> int:
    """An agent's latest stays, or it would seem never to have reported."""
    later = aliased(Report)
    superseded = sa.exists().where(col(later.agent_id) == Report.agent_id, col(later.seq) > Report.seq)
    old = select(Report.seq).where(Report.at < before, superseded).limit(PRUNE_ROWS)
    return tx.execute(sa.delete(Report).where(col(Report.seq).in_(old.correlate(None)))).rowcount
