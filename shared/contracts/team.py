"""The router tells other services who the agents are. `shared/team.py` keeps their copies."""

from pydantic import Field

from shared.contracts.base import Event, Model

FOLLOWERS = ("gateway", "notify", "sources", "ledger", "bots")


class MemberFacts(Model):
    id: str
    name: str
    name_key: str
    host_id: str
    dir: str
    runtime: str
    repo: str | None
    watches: list[str]
    inbox_only: bool
    launch_id: str | None


class TeamChanged(Event):
    members: list[MemberFacts] = Field(default_factory=list)
    forgotten: list[str] = Field(default_factory=list)
    whole: bool = False
    """These are all the agents that there are."""
