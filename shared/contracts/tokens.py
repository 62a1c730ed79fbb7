from shared.contracts.agents import OneAgent
from shared.contracts.base import Event, Model, Nothing, Operation, Request


class TokenGranted(Event):
    consumer = "gateway"
    digest: str
    agent_id: str
    launch_id: str


class TokensRevoked(Event):
    consumer = "gateway"
    agent_id: str
    launch_id: str | None
    """None revokes all of the agent's tokens."""


class IssuedToken(Model):
    agent: str
    token: str


class Admitted(Model):
    token: str


class Digest(Request):
    digest: str


class Identity(Model):
    agent_id: str | None


IDENTIFY = Operation("identify", "gateway", Digest, Identity, "Whose token has this digest.")
ADMIT_VISITOR = Operation(
    "admit_visitor", "gateway", Nothing, Admitted, "Issue a token that is good for the ledger alone.",
    route="POST /api/ledger/visitors",
)  # fmt: skip
ISSUE_TOKEN = Operation(
    "issue_token", "gateway", OneAgent, IssuedToken,
    "Issue a token that acts as this agent until the agent is forgotten.",
    route="POST /api/agents/{name}/tokens",
)  # fmt: skip
