"""How far a conversation between agents has gone without the person, and without any work."""

import time
from contextlib import suppress

from services.router.context import Router
from services.router.tables import Agent, Turn
from shared.contracts.turns import CHANGED_SINCE, ChangedSince
from shared.database import Transaction
from shared.errors import Problem

# What an agent at rest sends this long after its last message is no answer to it. A person may be driving it.
ANSWER_SECONDS = 600


def next_hop(tx: Transaction, agent_id: str, in_room: bool = False) -> int:
    """For what this agent sends now."""
    turn = tx.find(Turn, agent_id)
    if not turn or (turn.worked and not in_room):
        return 1
    if turn.began_at < time.time() - ANSWER_SECONDS and tx.get(Agent, agent_id).condition != "agent_working":
        return 1
    return 1 + (turn.room_hop if in_room else turn.hop)


def is_too_deep(router: Router, hop: int) -> bool:
    return hop > router.settings.messages_max_hops


def begin_turn(tx: Transaction, agent_id: str, hop: int, at: float) -> None:
    last = tx.find(Turn, agent_id)
    values = {"hop": 0 if last and last.worked else hop, "room_hop": hop, "began_at": at, "worked": False}
    tx.update(Turn, agent_id, **values) if last else tx.insert(Turn, agent_id=agent_id, **values)


def start_again(tx: Transaction, agent_id: str, at: float, by_person: bool = False) -> None:
    """Unless a later turn has begun."""
    if (turn := tx.find(Turn, agent_id)) and turn.began_at <= at:
        tx.update(Turn, agent_id, hop=0, room_hop=0 if by_person else turn.room_hop)


def look_for_work(router: Router, tx: Transaction, agent: Agent) -> None:
    """No hook names the files that a shell command changes. So once a conversation is long, git is asked."""

    async def look(since: float) -> None:
        with suppress(Problem):
            if (await router.bus.call(CHANGED_SINCE, ChangedSince(dir=agent.dir, since=since), agent.host_id)).changed:
                await router.database.run(lambda tx: tx.update(Turn, agent.id, worked=True))

    if (turn := tx.find(Turn, agent.id)) and is_too_deep(router, turn.hop * 4):
        tx.after_commit(lambda: router.spawn(look(turn.began_at)))
