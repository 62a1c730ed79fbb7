"""Messages that another service has taken in. That one has stored them, so a full queue refuses none."""

from services.router import queue, steering
from services.router.context import Router
from services.router.send import BY_KEY
from services.router.tables import Agent
from services.router.threads import mentions
from shared.contracts.messages import MAX_STEER_CHARACTERS
from shared.contracts.turns import MessageArrived
from shared.database import Transaction
from shared.topic import Topic

topic = Topic[Router]()


@topic.consumes(MessageArrived)
def arrived(router: Router, tx: Transaction, event: MessageArrived) -> None:
    agent = tx.find(Agent, event.agent_id)
    if not agent or tx.first(BY_KEY, sender=event.sender, key=event.key):
        return
    draft = queue.Draft(event.id, event.sender, event.key, event.text, event.priority, event.expires_in, via=event.via)
    name = "backline" if event.sender == queue.HUB else event.sender
    named = mentions.prepare(tx, agent, draft)
    if event.in_turn and len(event.text) <= MAX_STEER_CHARACTERS:
        draft.steer = True
        steering.store(router, tx, agent, draft, name)
        tx.after_commit(lambda: router.spawn(steering.offer(router, draft.id)))
    else:
        queue.enqueue(router, tx, agent, draft, name)
    mentions.follow_up(router, tx, agent, draft, named)
