"""A service's own copy of the router's list of agents, so that a name costs no call."""

from collections.abc import Callable
from typing import Any

import sqlalchemy as sa
from sqlmodel import Field, SQLModel, select

from shared.contracts.team import TeamChanged
from shared.database import Transaction
from shared.topic import ServiceT, Topic


class TeamTable(SQLModel):
    metadata = sa.MetaData()


class Member(TeamTable, table=True):
    id: str = Field(primary_key=True)
    name: str
    name_key: str = Field(index=True)
    host_id: str
    dir: str
    runtime: str
    repo: str | None
    watches: list[str] = Field(sa_type=sa.JSON)
    inbox_only: bool
    launch_id: str | None  # None while it is not running.


Listener = Callable[[ServiceT, Transaction, Member | None, Member | None], None]
"""It gets an agent as it was and as it is. None stands for one that is new, or forgotten."""


def following_the_team(*listeners: Listener[Any]) -> Topic[Any]:
    topic = Topic[Any]()

    @topic.consumes(TeamChanged)
    def changed(service: Any, tx: Transaction, event: TeamChanged) -> None:
        facts = {member.id: dict(member) for member in event.members}
        known = tx.execute(select(Member.id)).scalars().all() if event.whole else event.forgotten
        for agent_id in [*(each for each in known if each not in facts), *facts]:
            before = tx.find(Member, agent_id)
            if agent_id in facts:
                tx.put(Member, agent_id, **{name: value for name, value in facts[agent_id].items() if name != "id"})
            else:
                tx.delete(Member, agent_id)
            if (after := tx.find(Member, agent_id)) != before:
                for listener in listeners:
                    listener(service, tx, before, after)

    return topic
