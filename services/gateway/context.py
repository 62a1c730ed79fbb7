import asyncio
import hmac
from collections.abc import Sequence

from services.gateway.gate import Gate
from services.gateway.tables import Token
from shared import secrets
from shared.config import ONE_PER_HUB, Config
from shared.contracts import hub
from shared.contracts.base import AnyOperation, Call, Nothing
from shared.contracts.hosts import PING_A_HOST
from shared.errors import SignInNeeded
from shared.ids import new_id
from shared.service import Service
from shared.topic import Topic


class Gateway(Service):
    name = "gateway"
    runs_alone = False

    def __init__(self, config: Config, topics: Sequence[Topic["Gateway"]]) -> None:
        super().__init__(config, topics)
        self.gate = Gate(self)
        self._owner_digest = secrets.digest(secrets.read_or_create(config, secrets.OWNER_TOKEN))

    async def identify(self, digest: str) -> Call:
        if hmac.compare_digest(digest, self._owner_digest):
            return Call(new_id())
        known = await self.database.run(lambda tx: tx.find(Token, digest))
        if known and not known.revoked_at:
            return Call(new_id(), known.agent_id)
        raise SignInNeeded(
            "This hub does not know that token: it is another hub's, or its agent was stopped. "
            "Check BACKLINE_HOME and BACKLINE_TOKEN."
        )

    async def check_health(self) -> None:
        await asyncio.gather(*(self.bus.call(ping, Nothing()) for ping in (*map(hub.ping, ONE_PER_HUB), PING_A_HOST)))

    async def forward(self, operation: AnyOperation, fields: object, call: Call) -> bytes:
        """The one way in, for REST and MCP alike."""
        operation.authorise(call)
        await self.gate.check(operation, call)
        return await self.bus.call_raw(operation, operation.parse(fields), call)
