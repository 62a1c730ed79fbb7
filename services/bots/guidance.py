"""Keeping the gateway's and the hosts' copies of the rules up to date, and telling hosts who has a memory."""

import asyncio
from contextlib import suppress

import nats.errors
import sqlalchemy as sa
from sqlmodel import col, select

from services.bots.context import Bots
from services.bots.memory.tables import Memory
from services.bots.rules.scope import standing_rules
from shared.contracts import rules as contract
from shared.contracts.base import Call, Nothing
from shared.contracts.rules import Guidance, RulesChanged
from shared.database import Transaction
from shared.errors import Problem
from shared.team import Member
from shared.topic import Topic

topic = Topic[Bots]()

_BUSY_HOSTS = select(Member.host_id).where(col(Member.launch_id).is_not(None)).distinct()
_AFTER = select(sa.func.min(Memory.agent_id)).where(Memory.agent_id > sa.bindparam("last"))


def _remembering(tx: Transaction) -> list[str]:
    """One look-up for each agent: DISTINCT would read every item."""
    agent_ids = [""]
    while agent_id := tx.execute(_AFTER, last=agent_ids[-1]).scalar():
        agent_ids.append(agent_id)
    return agent_ids[1:]


@topic.handles(contract.FETCH_GUIDANCE)
async def fetch(bots: Bots, request: Nothing, call: Call) -> Guidance:
    def read(tx: Transaction) -> Guidance:
        others = select(Member.id).where(Member.host_id != call.host_id)
        elsewhere = set(tx.execute(others).scalars()) if call.host_id else set()
        rules = [rule for rule in standing_rules(tx) if rule.agent_ids is None or set(rule.agent_ids) - elsewhere]
        return Guidance(rules=rules, remembering=[each for each in _remembering(tx) if each not in elsewhere])

    return await bots.database.run(read)


def rules_changed(bots: Bots, tx: Transaction) -> None:
    bots.outbox.add(tx, RulesChanged(enforced=[rule for rule in standing_rules(tx) if rule.refuses]))


async def announce(bots: Bots) -> None:
    with suppress(nats.errors.Error):  # It is announced again after a reconnect.
        await bots.bus.nats.publish(contract.GUIDANCE_CHANGED)


async def publish(bots: Bots) -> None:
    """Return once the change holds for every running agent. A host that is away fetches it when it is back."""

    async def renew(host_id: str) -> None:
        with suppress(Problem):
            await bots.bus.call(contract.RENEW_GUIDANCE, Nothing(), host_id)

    await announce(bots)
    hosts = await bots.database.run(lambda tx: tx.execute(_BUSY_HOSTS).scalars().all())
    await asyncio.gather(bots.outbox.drained("gateway"), *map(renew, hosts))


def follow(bots: Bots, tx: Transaction, before: Member | None, after: Member | None) -> None:
    """A rule's scope may take in an agent that is new, has moved, or is launched with an origin."""
    moved = before and after and before.host_id != after.host_id
    if scoped := any(rule.agent_ids is not None for rule in standing_rules(tx)):
        rules_changed(bots, tx)
    if scoped or moved:
        tx.after_commit(lambda: bots.spawn(announce(bots)))


@topic.at_start
async def start(bots: Bots) -> None:
    await bots.database.run(lambda tx: rules_changed(bots, tx))  # After a restore, the gateway's copy may differ.
    bots.bus.after_connect.append(lambda: announce(bots))
