"""Who a token speaks for. Only digests are stored."""

import time

import sqlalchemy as sa
from sqlmodel import col

from services.gateway.context import Gateway
from services.gateway.tables import Token
from shared import secrets
from shared.contracts.agents import INSPECT_AGENT, OneAgent
from shared.contracts.base import VISITOR, Call, Nothing
from shared.contracts.tokens import (
    ADMIT_VISITOR,
    IDENTIFY,
    ISSUE_TOKEN,
    Admitted,
    Digest,
    Identity,
    IssuedToken,
    TokenGranted,
    TokensRevoked,
)
from shared.database import Transaction
from shared.ids import new_id
from shared.topic import Topic

topic = Topic[Gateway]()


@topic.handles(IDENTIFY)
async def identify(gateway: Gateway, request: Digest, call: Call) -> Identity:
    return Identity(agent_id=(await gateway.identify(request.digest)).agent_id)


@topic.handles(ISSUE_TOKEN)
async def issue_token(gateway: Gateway, request: OneAgent, call: Call) -> IssuedToken:
    agent = await gateway.bus.call(INSPECT_AGENT, request)
    token = secrets.new_token(secrets.AGENT_PREFIX)
    await gateway.database.run(lambda tx: tx.insert(Token, digest=secrets.digest(token), agent_id=agent.id))
    return IssuedToken(agent=agent.name, token=token)


@topic.handles(ADMIT_VISITOR)
async def admit_visitor(gateway: Gateway, request: Nothing, call: Call) -> Admitted:
    """The ledger revokes the token when the visitor's process has ended."""
    token, visitor = secrets.new_token("blv_"), VISITOR + new_id() + (f"@{call.host_id}" if call.host_id else "")
    await gateway.database.run(lambda tx: tx.insert(Token, digest=secrets.digest(token), agent_id=visitor))
    return Admitted(token=token)


@topic.consumes(TokenGranted)
def granted(gateway: Gateway, tx: Transaction, event: TokenGranted) -> None:
    tx.put(Token, event.digest, agent_id=event.agent_id, launch_id=event.launch_id)


@topic.consumes(TokensRevoked)
def revoked(gateway: Gateway, tx: Transaction, event: TokensRevoked) -> None:
    statement = sa.update(Token).where(col(Token.agent_id) == event.agent_id).values(revoked_at=time.time())
    tx.execute(statement.where(col(Token.launch_id) == event.launch_id) if event.launch_id else statement)


@topic.prunes
def prune(tx: Transaction, before: float) -> int:
    return tx.execute(sa.delete(Token).where(col(Token.revoked_at) < before)).rowcount
