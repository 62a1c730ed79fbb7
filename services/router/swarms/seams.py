"""What GitHub's routing asks of swarms, and tells them."""

from sqlalchemy import bindparam
from sqlmodel import col, select

from services.router.context import Router
from services.router.swarms.tables import Swarm, SwarmMember
from shared.database import Transaction
from shared.waiting import Changes

COORDINATOR = "coordinator"
CLOSED = "Its issue was closed."
ENDINGS = Changes()

_MEMBERS = select(SwarmMember.agent_id)
_WORKING_ON = select(Swarm).where(
    Swarm.repo_key == bindparam("repo"),
    Swarm.number == bindparam("number"),
    (col(Swarm.state) == "starting") | (col(Swarm.state) == "running"),
)


def is_member(tx: Transaction, agent_id: str) -> bool:
    return tx.find(SwarmMember, agent_id) is not None


def member_ids(tx: Transaction) -> set[str]:
    return set(tx.execute(_MEMBERS).scalars())


def working_on(tx: Transaction, repo: str, number: int) -> Swarm | None:
    return tx.first(_WORKING_ON, repo=repo.lower(), number=number)


def coordinator_of(tx: Transaction, repo: str, number: int) -> str | None:
    """An agent's id."""
    if not (swarm := working_on(tx, repo, number)):
        return None
    member = tx.first(select(SwarmMember).where(SwarmMember.swarm_id == swarm.id, SwarmMember.role == COORDINATOR))
    return member.agent_id if member else None


def issue_closed(router: Router, tx: Transaction, repo: str, number: int) -> None:
    if swarm := working_on(tx, repo, number):
        begin_ending(tx, swarm.id, CLOSED)


def begin_ending(tx: Transaction, swarm_id: str, why: str) -> None:
    tx.update(Swarm, swarm_id, state="ending", why=why)
    tx.after_commit(ENDINGS.announce)
