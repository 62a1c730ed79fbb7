"""Telling the other services who the agents are."""

from sqlmodel import select

from services.router.context import Router
from services.router.tables import Agent
from shared.contracts.team import FOLLOWERS, MemberFacts, TeamChanged
from shared.database import Transaction
from shared.topic import Topic

topic = Topic[Router]()


def _facts(agent: Agent) -> MemberFacts:
    return MemberFacts.model_validate(agent, from_attributes=True).model_copy(update={"repo": agent.repo or None})


def announce(router: Router, tx: Transaction, agent_id: str) -> None:
    agent = tx.find(Agent, agent_id)
    event = TeamChanged(members=[_facts(agent)]) if agent else TeamChanged(forgotten=[agent_id])
    router.outbox.add(tx, event, *FOLLOWERS)


@topic.at_start
async def announce_all(router: Router) -> None:
    """A restore or an upgrade may have left a copy behind."""

    def announce(tx: Transaction) -> None:
        router.outbox.add(tx, TeamChanged(members=[*map(_facts, tx.all(select(Agent)))], whole=True), *FOLLOWERS)

    await router.database.run(announce)
