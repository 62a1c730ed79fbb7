"""Between the ledger and the hosts: the router knows which there are, and which agents each may speak for."""

import asyncio
from contextlib import suppress

from sqlmodel import col, select

from services.router.context import Router
from services.router.hosts import choose_host
from services.router.tables import Agent, Host
from shared.contracts import presence as contract
from shared.contracts.base import Call
from shared.database import Transaction
from shared.errors import NotAllowed, TryLater
from shared.topic import Topic

topic = Topic[Router]()


@topic.handles(contract.LOCATE)
async def locate(router: Router, request: contract.Locate, call: Call) -> contract.Located:
    async def sees_it(host_id: str) -> bool:
        with suppress(TryLater):
            seen = request.process and await router.bus.call(contract.SEE_PROCESS, request.process, host_id)
            return bool(seen and seen.running)
        return False

    wanted = col(Host.id) == request.host_id if request.host_id else ~col(Host.joins)
    hosts = await router.database.run(lambda tx: tx.execute(select(Host.id).where(wanted)).scalars().all())
    for host_id, seen in zip(hosts, await asyncio.gather(*map(sees_it, hosts)), strict=True):
        if seen:
            return contract.Located(host_id=host_id, sees_it=True)
    return contract.Located(host_id=request.host_id or await choose_host(router), sees_it=False)


@topic.handles(contract.FETCH_REMINDER)
async def fetch_reminder(router: Router, request: contract.Forgot, call: Call) -> contract.Reminder:
    agent = await router.database.run(lambda tx: tx.find(Agent, request.agent_id))
    if not agent or call.host_id not in (None, agent.host_id):
        raise NotAllowed("That is not one of this host's agents.")
    await router.outbox.drained("ledger", within=0.4)  # Its launch, and its last edits.
    return await router.bus.call(contract.REMIND, request)


@topic.consumes(contract.ReminderMissed)
def reminder_missed(router: Router, tx: Transaction, event: contract.ReminderMissed) -> None:
    router.outbox.add(tx, event, "ledger")
