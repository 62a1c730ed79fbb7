"""Whether the person said a rule's word. That goes by a message's stored sender, and never by what it claims."""

from sqlmodel import col, select

from services.router import queue
from services.router.context import Router
from services.router.tables import Agent, Body, Message
from shared.contracts.base import Call
from shared.contracts.rules import OWNER_SAID, AskWhoSaid, Unlocked, words_said
from shared.database import Transaction
from shared.topic import Topic

topic = Topic[Router]()

_ENTERED = ("delivered", "shown", "uncertain")


def _latest(tx: Transaction, agent: Agent) -> Message | None:
    """An agent that is not running reads its messages while they wait."""
    outcomes = _ENTERED if agent.launch_id else (*_ENTERED, "stored")
    own = select(Message).where(Message.agent_id == agent.id, col(Message.same_as).is_(None))
    return tx.first(own.where(col(Message.outcome).in_(outcomes)).order_by(col(Message.seq).desc()).limit(1))


@topic.handles(OWNER_SAID)
async def owner_said(router: Router, request: AskWhoSaid, call: Call) -> Unlocked:
    def read(tx: Transaction) -> list[str]:
        agent = tx.find(Agent, request.agent_id)
        if not agent or call.host_id not in (None, agent.host_id):
            return []
        message = tx.first(queue.BY_ID, id=request.message_id) if request.message_id else _latest(tx, agent)
        if not message or (message.agent_id, message.sender) != (agent.id, queue.OWNER):
            return []
        return words_said(request.words, body.text) if (body := tx.find(Body, message.id)) else []

    return Unlocked(words=await router.database.run(read))
