"""A terminal's asks go into the timeline, and on to notify, which owns them."""

from services.router import feed, timeline
from services.router.context import Router
from services.router.tables import Agent
from services.router.threads import reporting
from shared.contracts.asks import AskRaised, AskSettled
from shared.contracts.terminal import AskClosed, AskOpened, Note
from shared.database import Transaction
from shared.topic import Topic

topic = Topic[Router]()


@topic.consumes(AskOpened)
def opened(router: Router, tx: Transaction, event: AskOpened) -> None:
    agent = tx.find(Agent, event.agent_id)
    if agent and agent.launch_id == event.launch_id:
        facts = {field: getattr(event, field) for field in ("ask_id", "agent_id", "launch_id", "asked", "at")}
        router.outbox.add(tx, AskRaised(**facts, agent_name=agent.name, host_id=agent.host_id))
        feed.record(router, tx, "ask.opened", agent, event.ask_id, at=event.at)
        timeline.record(router, tx, agent.id, Note(at=event.at, kind="ask", text=event.asked.text, ref=event.ask_id))
        reporting.asked(router, tx, agent.id, event.asked.text)


@topic.consumes(AskClosed)
def closed(router: Router, tx: Transaction, event: AskClosed) -> None:
    router.outbox.add(tx, AskSettled(ask_id=event.ask_id, agent_id=event.agent_id, outcome=event.outcome, at=event.at))
    if agent := tx.find(Agent, event.agent_id):
        feed.record(router, tx, "ask.closed", agent, event.ask_id, at=event.at)
        text = event.outcome.replace("_", " ") + (f": {event.text}" if event.text else "")
        timeline.record(router, tx, agent.id, Note(at=event.at, kind="answer", text=text, ref=event.ask_id))
