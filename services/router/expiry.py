"""Messages sent with an expiry leave the queue on time, and both ends are told."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

from sqlmodel import col, select

from services.router import queue
from services.router.context import Router
from services.router.tables import WAITING, Agent, Message
from shared.database import Transaction
from shared.errors import Problem
from shared.topic import Topic
from shared.waiting import wait_for

topic = Topic[Router]()

_SOONEST = (
    select(Message)
    .join(Agent, col(Agent.id) == Message.agent_id)
    .where(WAITING, col(Message.expires_at).is_not(None), col(Agent.held_by).is_(None))
    .order_by(col(Message.expires_at))
)


@topic.at_start
async def start(router: Router) -> None:
    router.spawn(_expire_on_time(router))


async def _expire_on_time(router: Router) -> None:
    while True:
        change = router.expiry_changes.next
        # Timers stand still while the machine sleeps, so no wait is longer than a sweep.
        wait = router.settings.timing_monitor_interval_seconds
        with suppress(Problem):
            soonest = await router.database.run(lambda tx: tx.first(_SOONEST.limit(1)))
            if soonest and soonest.expires_at:
                if soonest.expires_at <= time.time():
                    wait = 0 if await _expire_due(router) else 1
                else:
                    wait = min(wait, soonest.expires_at - time.time())
        await wait_for(change, wait)


async def _expire_due(router: Router) -> bool:
    """Say whether all went: one that is being pasted, or whose terminal is away, stays for now."""
    due: defaultdict[str, list[str]] = defaultdict(list)
    query = _SOONEST.where(col(Message.expires_at) <= time.time())
    for message in await router.database.run(lambda tx: tx.all(query)):
        due[message.agent_id].append(message.id)

    async def expire(agent_id: str, ids: list[str]) -> bool:
        with suppress(Problem):
            await queue.withdraw(router, agent_id, ids, lambda tx: _expire(router, tx, agent_id, ids))
            return True
        return False

    return all(await asyncio.gather(*(expire(*agent) for agent in due.items())))


def _expire(router: Router, tx: Transaction, agent_id: str, ids: Sequence[str]) -> None:
    agent = tx.get(Agent, agent_id)
    found = (tx.first(queue.BY_ID, id=message_id) for message_id in ids)
    expired = [message for message in found if message and not message.finished_at and not agent.held_by]
    lines: defaultdict[str, list[str]] = defaultdict(list)
    for message in expired:
        queue.finish(router, tx, message, "expired", f"It was still waiting, for {agent.condition}.")
        line = f"- {message.id} from {queue.sender_name(tx, message)} to {agent.name}: «{message.preview}»"
        for reader in {agent.id, message.sender}:
            lines[reader].append(line)
    heading = f"Expired without being delivered ({agent.name} was {agent.condition}). This is only a notice:"
    for reader, listed in lines.items():
        more = [f"- and {len(listed) - 20} more"] if len(listed) > 20 else []
        queue.notify_agent(router, tx, reader, "\n".join([heading, *listed[:20], *more]))
