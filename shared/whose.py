"""Which agent a request is about, for the services that keep a copy of the team."""

import unicodedata

import sqlalchemy as sa
from sqlmodel import select

from shared.contracts.agents import INSPECT_AGENT, SELF, OneAgent
from shared.contracts.base import Call
from shared.errors import Invalid, NotAllowed
from shared.service import Service
from shared.team import Member

_BY_NAME = select(Member).where(Member.name_key == sa.bindparam("key"))


async def own_agent_id(service: Service, name: str | None, call: Call) -> str:
    """The owner may name any agent, and an agent only itself."""
    if name is None or name == SELF:
        if not call.agent_id:
            raise Invalid("Name the agent: you are the owner here, not an agent.")
        return call.agent_id
    key = unicodedata.normalize("NFC", name).casefold()
    # The router knows an agent that is newer than the copy, and the nearest names to a wrong one.
    member = await service.database.run(lambda tx: tx.first(_BY_NAME, key=key))
    agent_id = member.id if member else (await service.bus.call(INSPECT_AGENT, OneAgent(name=name))).id
    if call.agent_id not in (None, agent_id):
        raise NotAllowed(f"That is {name}'s own, which only it and the owner can reach. Leave the agent out.")
    return agent_id
