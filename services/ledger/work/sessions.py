"""Opening and ending sessions, and overlook readings. Ending one changes no task and no claim."""

from contextlib import suppress

import sqlalchemy as sa
from sqlmodel import col, select

from services.ledger.context import Ledger
from services.ledger.work import rows
from services.ledger.work.actors import PERSON, Actor, acting, answers, own_ids
from services.ledger.work.tables import Claim, Notice, Overlook, Session, Task
from shared.contracts import sessions as contract
from shared.contracts.base import VISITOR, Call, Nothing, moment
from shared.contracts.presence import DESCRIBE_LAUNCH, LaunchFacts
from shared.contracts.sessions import Listing, Reading, Receipt, SessionStatus, SessionView
from shared.contracts.terminal import OneLaunch
from shared.database import Transaction
from shared.errors import Conflict, NotAllowed, NotFound, Problem
from shared.topic import PRUNE_ROWS, Topic

topic = Topic[Ledger]()


def view(session: Session) -> SessionView:
    kind = PERSON if session.holder == PERSON else "visitor" if session.holder.startswith(VISITOR) else "agent"
    recorded = {
        name: getattr(session, name) for name in ("id", "name", "status", "cwd", "ids", "opened_at", "ended_at")
    }
    receipt = session.receipt and Receipt.model_validate_json(session.receipt)
    return SessionView.model_validate(recorded | {"kind": kind, "receipt": receipt})


def named(tx: Transaction, session_id: str) -> Session:
    if session := tx.find(Session, session_id):
        return session
    raise NotFound(f"There is no session {session_id!r}; `backline ledger sessions` lists them.")


def end(actor: Actor, session: Session, status: SessionStatus) -> None:
    held = sa.select(col(Task.status), sa.func.count()).where(col(Task.session_id) == session.id).group_by(Task.status)
    counts = {row[0]: row[1] for row in actor.tx.execute(held)}
    receipt = Receipt(
        seconds=round(actor.now - session.opened_at, 3),
        tasks_created=session.tasks_created,
        tasks_completed=counts.get("completed", 0),
        tasks_abandoned=counts.get("abandoned", 0),
        tasks_still_active=counts.get("active", 0),
        files_claimed=session.files_claimed,
    )
    actor.tx.update(Session, session.id, status=status, ended_at=actor.now, receipt=receipt.model_dump_json())


async def describe(ledger: Ledger, session: Session) -> LaunchFacts:
    """Add to an agent's session what only its host knows."""
    facts = await ledger.bus.call(DESCRIBE_LAUNCH, OneLaunch(launch_id=session.launch_id or ""), session.host_id)
    ids = session.ids | own_ids(pid=facts.pid, transcript=facts.conversation)
    if (ids, facts.worktree) != (session.ids, session.worktree):
        await ledger.database.run(lambda tx: tx.update(Session, session.id, ids=ids, worktree=facts.worktree))
    return facts


@topic.handles(contract.OPEN_SESSION)
async def open_session(ledger: Ledger, request: Nothing, call: Call) -> SessionView:
    session = await acting(ledger, call, lambda actor: actor.session)
    if session.launch_id:
        with suppress(Problem):  # Its host is away. The session is open all the same.
            await describe(ledger, session)
    return await acting(ledger, call, lambda actor: actor.with_notices(view(actor.tx.get(Session, session.id))))


@answers(topic, contract.CLOSE_SESSION)
def close_session(actor: Actor, request: contract.CloseSession) -> SessionView:
    session = named(actor.tx, request.id) if request.id else actor.active_session()
    if not session:
        raise Conflict("You have no open session; `open_session` opens one.")
    if session.holder != actor.holder and not actor.is_person:
        raise NotAllowed(f"That session is {session.name}'s; leave the id out to close your own.")
    if session.status == "active":
        end(actor, session, "completed")
    return view(actor.tx.get(Session, session.id))


@answers(topic, contract.GET_SESSION)
def get_session(actor: Actor, request: contract.One) -> SessionView:
    return view(named(actor.tx, request.id))


@answers(topic, contract.LIST_SESSIONS)
def list_sessions(actor: Actor, request: contract.ListSessions) -> Listing[SessionView]:
    query = select(Session).where(Session.status == request.status) if request.status else select(Session)
    found, more = rows.page(actor.tx, query, request, newest_first=True)
    return Listing(items=[*map(view, found)], next=more)


def reading_view(row: Overlook) -> Reading:
    return Reading(
        id=row.id, session_id=row.session_id, posture=row.posture, note=row.note, by=row.by, at=moment(row.at)
    )


@answers(topic, contract.OVERLOOK)
def overlook(actor: Actor, request: contract.Overlook) -> Reading:
    named(actor.tx, request.session_id)
    return reading_view(rows.append(actor.tx, Overlook, **dict(request), by=actor.name_of(actor.holder), at=actor.now))


@answers(topic, contract.LIST_READINGS)
def list_readings(actor: Actor, request: contract.ListReadings) -> Listing[Reading]:
    query = select(Overlook).where(Overlook.session_id == named(actor.tx, request.session_id).id)
    found, more = rows.page(actor.tx, query, request)
    return Listing(items=[*map(reading_view, found)], next=more)


@topic.prunes
def prune(tx: Transaction, before: float) -> int:
    """A session that a task names is part of that task's record, and stays."""
    unnamed = ~sa.exists().where(col(Task.session_id) == Session.id)
    old = select(Session.id).where(col(Session.ended_at) < before, unnamed).limit(PRUNE_ROWS)
    sessions = tx.execute(old).scalars().all()
    for table in (Overlook, Claim):
        tx.execute(sa.delete(table).where(col(table.session_id).in_(sessions)))
    tx.execute(sa.delete(Notice).where(col(Notice.at) < before))
    return tx.execute(sa.delete(Session).where(col(Session.id).in_(sessions))).rowcount
