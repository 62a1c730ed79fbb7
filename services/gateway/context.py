import asyncio
from collections.abc import Sequence

from shared import secrets
from shared.config import SERVICES, Config
from shared.contracts import hub
from shared.contracts.base import AnyOperation, Call, Nothing
from shared.service import Service, Topic


class Gateway(Service):
    name = "gateway"

    def __init__(self, config: Config, topics: Sequence[Topic["Gateway"]]) -> None:
        super().__init__(config, topics)
        self.owner_digest = secrets.digest(secrets.read_or_create(config, secrets.OWNER_TOKEN))

    async def check_health(self) -> None:
        await asyncio.gather(*(self.bus.call(hub.ping(service), Nothing()) for service in SERVICES))

    async def forward(self, operation: AnyOperation, fields: object, call: Call) -> bytes:
        """The one way in, for REST and MCP alike."""
        operation.authorise(call)
        return await self.bus.call_raw(operation, operation.parse(fields), call)
