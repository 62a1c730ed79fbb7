"""A message past the hop bound waits for the person."""

import time

from services.router import feed, queue
from services.router.context import Router
from services.router.messages import views, visible_message
from services.router.tables import Agent, Message
from shared.contracts.base import Call
from shared.contracts.messages import RELEASE_HELD, MessageView, OneMessage
from shared.database import Transaction
from shared.errors import Conflict
from shared.topic import Topic

topic = Topic[Router]()


@topic.handles(RELEASE_HELD)
async def release(router: Router, request: OneMessage, call: Call) -> MessageView:
    def let_through(tx: Transaction) -> Message:
        message = visible_message(tx, request.id, call)
        if message.outcome != queue.TOO_DEEP:
            raise Conflict(f"{message.id} is not held by the hop bound; `backline trace {message.id}` shows its way.")
        steps = [*message.steps, (time.time(), "released", None)]
        tx.update(Message, message.seq, outcome="stored", detail=None, hop=0, steps=steps)
        feed.record(router, tx, "message.released", tx.get(Agent, message.agent_id), message_id=message.id)
        queue.clear_held_alert(router, tx, message)
        queue.advance(router, tx, message.agent_id)
        return tx.get(Message, message.seq)

    return (await views(router, [await router.database.run(let_through)]))[0]
