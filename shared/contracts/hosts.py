from typing import Annotated, Literal

from pydantic import ConfigDict, Field, StringConstraints

from shared.contracts.base import WITHOUT_NUL, Model, Nothing, Operation, Page, Request

ADMISSIONS_CHANGED = "broadcast.admissions"

Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=255, pattern=WITHOUT_NUL)]
Address = Annotated[str, Field(max_length=300, description="The hub's NATS as that host reaches it: `HOST:PORT`.")]


class HostView(Model):
    name: str
    state: Literal["answering", "away", "invited", "revoked"]
    joined: Annotated[bool, Field(description="It has a credential of its own, from an invite.")]
    agents: int


class OneHost(Request):
    name: Name


class AddHost(OneHost):
    addresses: Annotated[list[Address], Field(min_length=1, max_length=9)]


class Invite(Model):
    name: str
    invite: str
    expires_in: int


class Joined(Model):
    name: str
    host_id: str
    password: str


class Revoked(Model):
    name: str
    agents: Annotated[list[str], Field(description="Its agents. They count as stopped, and their messages wait.")]


class Admissions(Model):
    """Who may connect to NATS besides the hub. Their passwords follow from this and the hub's token."""

    serials: dict[str, str] = Field(default_factory=dict)
    """By host id."""
    invites: list[str] = Field(default_factory=list)


class Exchange(Request):
    """An HTTP request or its response."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    headers: dict[str, str]
    body: bytes


class Relayed(Exchange):
    method: str
    target: Annotated[str, Field(pattern=r"^/(api/|mcp)")]


class Answered(Exchange):
    status: int


LIST_HOSTS = Operation(
    "list_hosts", "router", Nothing, Page[HostView], "List the hosts, and whether each answers.",
    route="GET /api/hosts", callers="agents",
)  # fmt: skip
ADD_HOST = Operation(
    "add_host", "router", AddHost, Invite, "Make an invite with which one machine can join, once.",
    route="POST /api/hosts",
)  # fmt: skip
REVOKE_HOST = Operation(
    "revoke_host", "router", OneHost, Revoked, "Cut a host off, and end its agents' tokens.",
    route="DELETE /api/hosts/{name}",
)  # fmt: skip
JOIN = Operation("join", "router", Nothing, Joined, "Trade an invite for a lasting credential.")
ADMISSIONS = Operation("admissions", "router", Nothing, Admissions, "Who may connect to NATS.", timeout=2)
PING_A_HOST = Operation("ping_a_host", "router", Nothing, Nothing, "Answers once any terminal does.", timeout=5)
RELAY = Operation("relay", "gateway", Relayed, Answered, "Answer an HTTP request that was made on a joined host.")
