"""What waits for the owner's word: a permission, a plan or a question."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field, StringConstraints

from shared.contracts.agents import Name, OneAgent
from shared.contracts.base import WITHOUT_NUL, Event, Model, Operation, Page, Paged, Request
from shared.contracts.messages import MessageId

AskKind = Literal["permission", "plan", "question"]
Choice = Literal["approve", "approve_for_conversation", "deny", "answer"]
Closing = Literal[
    "approved", "approved_for_conversation", "denied", "answered", "at_the_terminal", "replaced", "agent_ended",
    "withdrawn",
]  # fmt: skip
CLOSED_BY: dict[Choice, Closing] = {
    "approve": "approved",
    "approve_for_conversation": "approved_for_conversation",
    "deny": "denied",
    "answer": "answered",
}
AnswerText = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=4000, pattern=WITHOUT_NUL)
]


class Asked(Model):
    kind: AskKind
    text: str
    options: Annotated[list[str], Field(description="What `answer` can pick.")]
    choices: Annotated[list[Choice], Field(description="What Backline can do with it. Empty: attach to answer.")]


class AskView(Asked):
    id: str
    agent: str
    opened_at: datetime
    closed_at: datetime | None
    outcome: Closing | None


class ListAsks(Paged):
    agent: Name | None = None


class OneAsk(Request):
    id: MessageId


class Answer(OneAgent):
    choice: Choice
    text: Annotated[AnswerText | None, Field(description="For `answer`: an option, its number, or your words.")] = None
    ask: Annotated[MessageId | None, Field(description="Left out: the agent's one open ask.")] = None


class AskRaised(Event):
    consumer = "notify"
    ask_id: str
    agent_id: str
    agent_name: str
    host_id: str
    launch_id: str
    asked: Asked
    at: float


class AskPerson(Event):
    """An ask with no dialog behind it. It stands until it is answered, settled by its id, or its agent is forgotten."""

    consumer = "notify"
    ask_id: str
    """From `new_id`. A repeat does nothing."""
    agent_id: str
    asked: Asked
    answer_to: str
    """The service that gets the `AskAnswered`."""
    at: float


class AskAnswered(Event):
    """The first answer to an `AskPerson`."""

    ask_id: str
    agent_id: str
    choice: Choice
    text: str | None
    """For `answer`. An option's number has been replaced by the option."""


class AskSettled(Event):
    consumer = "notify"
    ask_id: str | None
    """None closes all of the agent's dialogs."""
    agent_id: str
    outcome: Closing
    at: float


class AgentRenamed(Event):
    """Only an older router sends it."""

    consumer = "notify"
    agent_id: str
    name: str


LIST_ASKS = Operation(
    "list_asks",
    "notify",
    ListAsks,
    Page[AskView],
    "List the open asks, each with its full text.",
    route="GET /api/asks",
)
GET_ASK = Operation("get_ask", "notify", OneAsk, AskView, "Read an ask, open or closed.", route="GET /api/asks/{id}")
ANSWER = Operation(
    "answer", "notify", Answer, AskView, "Answer an agent's ask. If its dialog has changed or gone, no key is pressed.",
    route="POST /api/agents/{name}/answer", timeout=30,
)  # fmt: skip
