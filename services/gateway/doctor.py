import asyncio

from services.gateway.context import Gateway
from shared.config import ONE_PER_HUB
from shared.contracts import hub
from shared.contracts.base import Call, Nothing, Page
from shared.errors import Problem
from shared.topic import Topic

topic = Topic[Gateway]()


@topic.handles(hub.DOCTOR)
async def doctor(gateway: Gateway, request: Nothing, call: Call) -> Page[hub.Check]:
    return await _examine_all(gateway, hub.Examine())


@topic.handles(hub.RETRY)
async def retry(gateway: Gateway, request: Nothing, call: Call) -> Page[hub.Check]:
    return await _examine_all(gateway, hub.Examine(retry=True))


async def _examine_all(gateway: Gateway, request: hub.Examine) -> Page[hub.Check]:
    async def examine(service: str) -> list[hub.Check]:
        try:
            found = await gateway.bus.call(hub.checks(service), request)
        except Problem as problem:
            fix = f"See `backline logs {service}`. If it has stopped, run `backline up --only {service}`."
            return [hub.Check(name=service, ok=False, detail=str(problem).partition(";")[0], fix=fix)]
        return [hub.Check(name=service, ok=True, detail="answering"), *found.items]

    version = gateway.bus.nats.connected_server_version
    nats = hub.Check(name="NATS", ok=True, detail=f"{version.major}.{version.minor}.{version.patch}")
    reports = await asyncio.gather(*map(examine, ONE_PER_HUB))
    return Page(items=[nats, *(check for report in reports for check in report)])
