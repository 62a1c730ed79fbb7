"""Bringing an agent back into its conversation."""

from typing import Annotated

from pydantic import Field

from shared.contracts.agents import SELF, AgentView, Name
from shared.contracts.base import Model, Nothing, Operation, Page, Request
from shared.contracts.messages import Text


class Restart(Request):
    name: Name = SELF
    after: Annotated[float, Field(ge=0, le=366 * 86400, description="Seconds between the stop and the start.")] = 0
    message: Annotated[Text | None, Field(description="A priority message for it afterwards.")] = None


class Resumed(Model):
    name: str
    agent: AgentView | None = None
    problem: Annotated[str | None, Field(description="Why it did not come back.")] = None


RESTART_AGENT = Operation(
    "restart_agent", "router", Restart, AgentView,
    "Stop an agent and start it again in its conversation. An agent may ask for itself: it stops when its turn ends.",
    route="POST /api/agents/{name}/restart", callers="agents", timeout=150,
)  # fmt: skip
RESUME_ALL = Operation(
    "resume_all", "router", Nothing, Page[Resumed], "Resume every agent that was running, and ended unasked.",
    route="POST /api/resume", timeout=150,
)  # fmt: skip
