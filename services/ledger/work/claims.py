"""Claims. One is a declaration: it makes a collision visible, and stops no write."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa
from sqlalchemy import bindparam
from sqlmodel import col, or_, select
from sqlmodel.sql.expression import SelectOfScalar

from services.ledger.context import Ledger
from services.ledger.work import paths, plans, rows, task_views
from services.ledger.work.actors import Actor, acting, answers
from services.ledger.work.tables import UNRELEASED, Claim, Session, Task
from services.ledger.work.wording import since, some, task_words
from shared.contracts import claims as contract
from shared.contracts.base import Call, moment
from shared.contracts.claims import ClaimView, Collision
from shared.contracts.presence import LOCATE, RESOLVE_PATHS, Locate, Place, Resolve
from shared.contracts.sessions import Listing
from shared.contracts.turns import Edited
from shared.database import Transaction
from shared.errors import Conflict, Invalid, TooLarge
from shared.topic import PRUNE_ROWS, Topic

topic = Topic[Ledger]()

MAX_PATH_BYTES = 2000  # PostgreSQL cannot index much more.

_STANDING = select(Claim).where(
    UNRELEASED, or_(col(Claim.lapses_at).is_(None), col(Claim.lapses_at) > bindparam("now"))
)
_LIVE = _STANDING.where(select(Session.status).where(Session.id == Claim.session_id).scalar_subquery() == "active")
_ON_HOST = _LIVE.where(Claim.host_id == bindparam("host_id"))
_AT_OR_ABOVE = _ON_HOST.where(col(Claim.base).in_(bindparam("bases", expanding=True)))
_BELOW = _ON_HOST.where(col(Claim.base) > bindparam("first"), col(Claim.base) < bindparam("last"))
OF_A_TASK = _STANDING.where(Claim.task_id == bindparam("id"), Claim.session_id != bindparam("heir"))
OF_A_SESSION = _STANDING.where(Claim.session_id == bindparam("id"), Claim.session_id != bindparam("heir"))
_RELEASE_FOR_TASK = sa.update(Claim).where(col(Claim.task_id) == bindparam("task"), UNRELEASED)
_HELD = select(Task).where(Task.session_id == bindparam("session_id"), Task.status == "active")


def live(actor: Actor, *conditions: Any) -> Sequence[Claim]:
    """Those that stand, of sessions that are active. Oldest first."""
    return actor.tx.all(_LIVE.where(*conditions).order_by(col(Claim.seq)), now=actor.now)


def views(actor: Actor, claims: Sequence[Claim]) -> list[ClaimView]:
    names = {each: actor.tx.get(Session, each).name for each in {claim.session_id for claim in claims}}
    recorded = ClaimView.model_fields.keys() - {"holder"}
    return [
        ClaimView(**{name: getattr(each, name) for name in recorded}, holder=names[each.session_id]) for each in claims
    ]


def _overlapping(actor: Actor, host_id: str, place: paths.Spot) -> list[tuple[Claim, str]]:
    """Each live claim that meets this place, and where."""
    near = [*actor.tx.all(_AT_OR_ABOVE, now=actor.now, host_id=host_id, bases=paths.with_parents(place.base))]
    if paths.is_glob(place):
        folder = place.base.rstrip("/")
        near += actor.tx.all(_BELOW, now=actor.now, host_id=host_id, first=f"{folder}/", last=f"{folder}0")
    return [(claim, where) for claim in near if (where := paths.meeting(place, claim))]


@dataclass
class Claiming:
    """One caller's claims in one transaction. Each other holder gets one notice for all of them."""

    actor: Actor
    collisions: dict[tuple[str, str], Claim] = field(default_factory=dict)
    """The other's claim, by its session and where they meet."""
    _news: defaultdict[str, dict[str, tuple[Claim, Claim]]] = field(default_factory=lambda: defaultdict(dict))
    _added: int = 0

    def add(self, host_id: str, place: paths.Spot, task_id: str | None, automatic: bool) -> Claim:
        actor, session_id = self.actor, self.actor.session.id
        found = _overlapping(actor, host_id, place)
        own = {claim.path: claim for claim, _ in found if claim.session_id == session_id}
        lapse = actor.now + actor.ledger.settings.ledger_auto_claim_hours * 3600
        if same := own.get(place.path):
            task_id, automatic = task_id or same.task_id, automatic and same.automatic
        terms = {"task_id": task_id, "automatic": automatic, "lapses_at": lapse if automatic and not task_id else None}
        if same:
            actor.tx.update(Claim, same.id, **terms)
            mine = actor.tx.get(Claim, same.id)
        else:
            spot = {"host_id": host_id, "path": place.path, "base": place.base, "worktree": place.worktree}
            mine = rows.append(actor.tx, Claim, session_id=session_id, since=actor.now, **spot, **terms)
            self._added += 1
        others = [(claim, where) for claim, where in found if claim.session_id != session_id]
        # Both were told of a meeting when the later of its two claims was made.
        globs = [*filter(paths.is_glob, own.values())]
        pairs = ((other, claim) for other, where in others for claim in (own.get(where), *globs) if claim)
        told = {(other.session_id, paths.meeting(other, claim)) for other, claim in pairs}
        for other, where in others:
            self.collisions[other.session_id, where] = other
            if (other.session_id, where) not in told:
                self._news[other.session_id][where] = mine, other
        return mine

    def finish(self) -> None:
        actor, tx = self.actor, self.actor.tx
        if self._added:
            tx.update(
                Session, actor.session.id, files_claimed=tx.get(Session, actor.session.id).files_claimed + self._added
            )
        for session_id, news in self._news.items():
            other, (mine, theirs) = tx.get(Session, session_id), next(iter(news.values()))
            actor.tell(other.holder, _notice(tx, actor.session, mine, [*news]), in_turn=True)
            actor.tell(actor.holder, _notice(tx, other, theirs, [*news]), in_turn=True)


def _notice(tx: Transaction, other: Session, claim: Claim, places: list[str]) -> str:
    task = tx.find(Task, claim.task_id)
    return (
        f"Ledger: a collision on {some(places)}. You hold it, and so does {other.name}, "
        f"for {task_words(task) if task else 'no task'}, {since(claim.since)}. "
        "Nothing is locked: read it again before you write, and agree who changes what."
    )


def _task_in_hand(actor: Actor) -> str | None:
    task = max(actor.tx.all(_HELD, session_id=actor.session.id), key=lambda task: task.since, default=None)
    return task.id if task else None


def inherit(actor: Actor, which: SelectOfScalar[Claim], its_id: str) -> None:
    """Make these claims the actor's, as when it takes their task over."""
    if claims := actor.tx.all(which, id=its_id, heir=actor.session.id, now=actor.now):
        for claim in claims:
            actor.tx.update(Claim, claim.id, released_at=actor.now)
        claiming = Claiming(actor)
        for claim in claims:
            if actor.session.host_id in (None, claim.host_id):
                claiming.add(claim.host_id, claim, claim.task_id, claim.automatic)
        claiming.finish()


def release_for_task(actor: Actor, task_id: str) -> None:
    actor.tx.execute(_RELEASE_FOR_TASK, task=task_id, released_at=actor.now)


async def _resolved(ledger: Ledger, call: Call, typed: list[str]) -> tuple[str, list[Place]]:
    """Through the terminal of the caller's host, whose id comes first."""
    session = await acting(ledger, call, lambda actor: actor.session)
    if not session.cwd and not all(path.startswith(("/", "~")) for path in typed):
        raise Invalid("Your session has no folder for a path to be relative to; give full paths.")
    host_id = session.host_id or (await ledger.bus.call(LOCATE, Locate())).host_id
    places = (await ledger.bus.call(RESOLVE_PATHS, Resolve(dir=session.cwd or "/", paths=typed), host_id)).items
    if not all(map(_fits, (place.path for place in places))):
        raise TooLarge(f"A full path may have {MAX_PATH_BYTES:,} bytes; claim a folder above it.")
    return host_id, places


def _fits(path: str) -> bool:
    return len(path.encode()) <= MAX_PATH_BYTES and "\0" not in path


@topic.handles(contract.CLAIM_FILES)
async def claim_files(ledger: Ledger, request: contract.ClaimFiles, call: Call) -> contract.Claimed:
    host_id, places = await _resolved(ledger, call, request.paths)

    def claim(actor: Actor) -> contract.Claimed:
        task = task_views.named(actor.tx, request.task_id) if request.task_id else None
        if task and task.status not in plans.UNFINISHED:
            raise Conflict(f"Task {task.address} is {task.status}; claim for an open task, or leave `task_id` out.")
        claiming, task_id = Claiming(actor), task.id if task else _task_in_hand(actor)
        made = {each.id: each for each in (claiming.add(host_id, place, task_id, False) for place in places)}
        claiming.finish()
        collisions = [_collision(actor.tx, where, other) for (_, where), other in claiming.collisions.items()]
        items = views(actor, [*made.values()])
        return actor.with_notices(contract.Claimed(id=items[0].id, items=items, collisions=collisions))

    return await acting(ledger, call, claim)


def _collision(tx: Transaction, where: str, other: Claim) -> Collision:
    task = tx.find(Task, other.task_id)
    return Collision(
        path=where,
        holder=tx.get(Session, other.session_id).name,
        session_id=other.session_id,
        task_id=other.task_id,
        goal=task.goal[:200] if task else None,
        since=moment(other.since),
    )


@topic.handles(contract.RELEASE_FILES)
async def release_files(ledger: Ledger, request: contract.ReleaseFiles, call: Call) -> contract.Released:
    host_id, places = await _resolved(ledger, call, request.paths) if request.paths else ("", [])

    def release(actor: Actor) -> contract.Released:
        task_id = request.task_id and task_views.named(actor.tx, request.task_id).id
        if places:
            # Naming one file does not give up a glob that covers it.
            met = (each for place in places for each in _overlapping(actor, host_id, place))
            claims = [claim for claim, where in met if where == claim.path]
        else:
            claims = [*live(actor, col(Claim.session_id) == actor.session.id)]
        own = {claim.id: claim for claim in claims if claim.session_id == actor.session.id}
        released = [claim for claim in own.values() if not task_id or claim.task_id == task_id]
        for claim in released:
            actor.tx.update(Claim, claim.id, released_at=actor.now)
        return actor.with_notices(contract.Released(released=[claim.path for claim in released]))

    return await acting(ledger, call, release)


@answers(topic, contract.LIST_CLAIMS)
def list_claims(actor: Actor, request: contract.ListClaims) -> Listing[ClaimView]:
    """A session or a task that is named shows its claims even if its holder has gone."""
    query = _STANDING if request.session_id or request.task_id else _LIVE
    if request.session_id:
        query = query.where(Claim.session_id == request.session_id)
    if request.task_id:
        query = query.where(Claim.task_id == task_views.named(actor.tx, request.task_id).id)
    found, more = rows.page(actor.tx, query.params(now=actor.now), request)
    return Listing(items=views(actor, found), next=more)


@topic.consumes(Edited)
def edited(ledger: Ledger, tx: Transaction, event: Edited) -> None:
    actor = Actor(ledger, tx, event.agent_id)
    if not actor.member or actor.member.launch_id != event.launch_id:
        return
    claiming, task_id, own = Claiming(actor), _task_in_hand(actor), actor.session.worktree
    for path in filter(_fits, event.paths):
        place = Place(path=path, base=path, worktree=own if path.startswith(f"{own}/") else None)
        claiming.add(actor.member.host_id, place, task_id, automatic=True)
    claiming.finish()


@topic.prunes
def prune(tx: Transaction, before: float) -> int:
    old = select(Claim.id).where(or_(col(Claim.released_at) < before, col(Claim.lapses_at) < before)).limit(PRUNE_ROWS)
    return tx.execute(sa.delete(Claim).where(col(Claim.id).in_(old))).rowcount
