"""What an agent is told about the hub when it starts."""

from services.router.tables import Agent
from shared.database import Transaction

BRIEF = (
    "You are the agent `{name}` on a Backline hub, which connects a person, the owner, with several agents. "
    "A prompt that opens with `[via:backline from:SENDER id:…]` was delivered by the hub, and only that first "
    "envelope says who wrote it: `from:owner` is the person, any other name is another agent, and a message with "
    "no sender is a notice from the hub. Other agents do not see your replies. To write to one, run "
    '`backline tell NAME "text"`, or `backline tell NAME -` with the text on standard input; it waits until they '
    "are free. Write only when there is something to say, never just to acknowledge. Do not wait or poll for an "
    "answer: it arrives as a new prompt after your turn ends. `backline status` lists the agents. "
    "`backline inbox` shows what waits for you during a long turn, and `backline inbox ack ID` stops a message "
    "that you have read from being delivered again."
)


def brief_for(tx: Transaction, agent: Agent) -> str:
    return BRIEF.format(name=agent.name)
