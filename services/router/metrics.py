import time

from prometheus_client import Counter, Gauge, Histogram
from sqlmodel import col, func, select

from services.router.context import Router
from services.router.tables import WAITING, Agent, Message
from shared.database import Transaction
from shared.topic import Topic

topic = Topic[Router]()

OUTCOMES = Counter("backline_messages", "Messages by what became of them.", ["outcome"])
DELIVERY_SECONDS = Histogram(
    "backline_delivery_seconds", "From stored to delivered.", buckets=(0.01, 0.03, 0.1, 0.3, 1, 10, 60, 600, 3600)
)
DEPTH = Gauge("backline_queue_depth", "Messages waiting.", ["agent"])
AGE = Gauge("backline_queue_age_seconds", "How long the oldest message has waited.", ["agent"])


@topic.measures
def queues(tx: Transaction) -> None:
    firsts = select(Message.agent_id, func.min(Message.created_at)).where(WAITING).group_by(col(Message.agent_id))
    oldest, now = {agent_id: at for agent_id, at in tx.execute(firsts)}, time.time()  # noqa: C416
    DEPTH.clear()
    AGE.clear()
    for agent in tx.all(select(Agent)):
        DEPTH.labels(agent.name).set(agent.waiting)
        AGE.labels(agent.name).set(now - oldest.get(agent.id, now))
