import asyncio

from services.gateway.context import Gateway
from shared.config import SERVICES
from shared.contracts import hub
from shared.contracts.base import Call, Nothing, Page
from shared.errors import Problem
from shared.service import Topic

topic = Topic[Gateway]()


@topic.handles(hub.DOCTOR)
async def doctor(gateway: Gateway, request: Nothing, call: Call) -> Page[hub.Check]:
    async def examine(service: str) -> list[hub.Check]:
        try:
            found = await gateway.bus.call(hub.checks(service), Nothing())
        except Problem:
            fix = f"Start it with `backline up --only {service}`; its log says why it stopped."
            return [hub.Check(name=service, ok=False, detail="not answering", fix=fix)]
        return [hub.Check(name=service, ok=True, detail="answering"), *found.items]

    version = gateway.bus.nats.connected_server_version
    nats = hub.Check(name="NATS", ok=True, detail=f"{version.major}.{version.minor}.{version.patch}")
    reports = await asyncio.gather(*map(examine, SERVICES))
    return Page(items=[nats, *(check for report in reports for check in report)])
