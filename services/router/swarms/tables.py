import sqlalchemy as sa
from sqlmodel import Field

from services.router.tables import RouterTable


class Swarm(RouterTable, table=True):
    __table_args__ = (sa.Index("swarm_issue", "repo_key", "number"),)

    id: str = Field(primary_key=True)
    name: str = Field(unique=True)
    repo: str
    repo_key: str
    number: int
    title: str | None
    host_id: str
    checkout: str
    dir: str
    branch: str
    state: str
    ran: bool
    why: str | None  # Why it ends.
    kept: list[str] = Field(sa_type=sa.JSON)  # Why its worktree is still there.
    created_at: float
    ended_at: float | None


class SwarmMember(RouterTable, table=True):
    agent_id: str = Field(primary_key=True)
    swarm_id: str = Field(index=True)
    role: str
