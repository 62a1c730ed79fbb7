"""Who a token speaks for. Only digests are stored."""

import hmac

import sqlalchemy as sa
from sqlmodel import col

from services.gateway.context import Gateway
from services.gateway.tables import Token
from shared import secrets
from shared.contracts.agents import INSPECT_AGENT, OneAgent
from shared.contracts.base import Call
from shared.contracts.tokens import ISSUE_TOKEN, IssuedToken, TokenGranted, TokensRevoked
from shared.database import Transaction
from shared.errors import SignInNeeded
from shared.ids import new_id
from shared.service import Topic

topic = Topic[Gateway]()


async def identify(gateway: Gateway, token: str) -> Call:
    digest = secrets.digest(token)
    if hmac.compare_digest(digest, gateway.owner_digest):
        return Call(new_id())
    if known := await gateway.database.run(lambda tx: tx.find(Token, digest)):
        return Call(new_id(), known.agent_id)
    raise SignInNeeded(
        "This hub does not know that token: it is another hub's, or its agent was stopped. "
        "Check BACKLINE_HOME and BACKLINE_TOKEN."
    )


@topic.handles(ISSUE_TOKEN)
async def issue_token(gateway: Gateway, request: OneAgent, call: Call) -> IssuedToken:
    agent = await gateway.bus.call(INSPECT_AGENT, request)
    token = secrets.new_token()
    await gateway.database.run(lambda tx: tx.insert(Token, digest=secrets.digest(token), agent_id=agent.id))
    return IssuedToken(agent=agent.name, token=token)


@topic.consumes(TokenGranted)
def granted(gateway: Gateway, tx: Transaction, event: TokenGranted) -> None:
    tx.put(Token, event.digest, agent_id=event.agent_id, launch_id=event.launch_id)


@topic.consumes(TokensRevoked)
def revoked(gateway: Gateway, tx: Transaction, event: TokensRevoked) -> None:
    statement = sa.delete(Token).where(col(Token.agent_id) == event.agent_id)
    tx.execute(statement.where(col(Token.launch_id) == event.launch_id) if event.launch_id else statement)
