"""Live sessions, joined to their tasks and files."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, combinations, product

from sqlmodel import col, func, select

from services.ledger.context import Ledger
from services.ledger.work import claims, paths, sessions, task_views
from services.ledger.work.actors import Actor, answers
from services.ledger.work.tables import ACTIVE, Claim, Overlook, Session, Task
from shared.contracts.base import Nothing
from shared.contracts.claims import READ_BOARD, Board, Contested, Seat
from shared.contracts.hub import Check
from shared.topic import Topic

topic = Topic[Ledger]()

FILES_SHOWN, MOST_SHOWN = 50, 200


@answers(topic, READ_BOARD)
def board(actor: Actor, request: Nothing) -> Board:
    tx, standing = actor.tx, claims.live(actor)
    active = tx.all(select(Session).where(ACTIVE).order_by(col(Session.seq)))
    files = defaultdict[str, list[Claim]](list)
    for claim in standing:
        files[claim.session_id].append(claim)

    def seat(session: Session) -> Seat:
        held = select(Task).where(Task.session_id == session.id, Task.status == "active")
        readings = select(Overlook).where(Overlook.session_id == session.id).order_by(col(Overlook.seq).desc())
        reading = tx.first(readings.limit(1))
        return Seat(
            **dict(sessions.view(session)),
            tasks=task_views.views(actor, tx.all(held.order_by(col(Task.seq)).limit(MOST_SHOWN))),
            files=claims.views(actor, files[session.id][-FILES_SHOWN:]),
            file_count=len(files[session.id]),
            reading=sessions.reading_view(reading) if reading else None,
        )

    names, contested = {session.id: session.name for session in active}, defaultdict[tuple[str, str], set[str]](set)
    for one, other, where in _meetings(standing):
        contested[one.host_id, where] |= {one.session_id, other.session_id}
    collisions = [
        Contested(path=where, holders=sorted(names[each] for each in holders))
        for (_, where), holders in [*contested.items()][:MOST_SHOWN]
    ]
    orphaned = task_views.views(actor, tx.all(select(Task).where(task_views.ORPHANED).limit(MOST_SHOWN)))
    return Board(sessions=[*map(seat, active)], orphaned=orphaned, collisions=collisions)


def _meetings(standing: Sequence[Claim]) -> Iterator[tuple[Claim, Claim, str]]:
    at = defaultdict[tuple[str, str], list[Claim]](list)
    for claim in standing:
        at[claim.host_id, claim.base].append(claim)
    has_globs = {place for place, there in at.items() if any(map(paths.is_glob, there))}
    for (host_id, base), here in at.items():
        above = [(host_id, each) for each in paths.with_parents(base)[1:]] if has_globs else []
        near = [claim for place in has_globs.intersection(above) for claim in at[place]]
        for one, other in chain(combinations(here, 2), product(here, near)):
            if one.session_id != other.session_id and (where := paths.meeting(one, other)):
                yield one, other, where


@topic.examines
async def checks(ledger: Ledger) -> list[Check]:
    """An orphan is ordinary work that waits, so it is reported and fails nothing."""
    count = await ledger.database.run(
        lambda tx: tx.execute(select(func.count(col(Task.id))).where(task_views.ORPHANED)).scalar()
    )
    detail = f"orphaned tasks: {count}; `backline board` lists them"
    return [Check(name="ledger tasks", ok=True, detail=detail)] if count else []
