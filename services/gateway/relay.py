"""Requests that were made on a joined host, which reaches only NATS. Each needs its own token, like any other."""

import asyncio

from services.gateway.context import Gateway
from shared.contracts.base import Call
from shared.contracts.hosts import RELAY, Answered, Relayed
from shared.topic import Topic

topic = Topic[Gateway]()

LONGEST_SECONDS = 3700


@topic.handles(RELAY)
async def relay(gateway: Gateway, request: Relayed, call: Call) -> Answered:
    import httpx

    asked = httpx.Request(
        request.method, f"http://127.0.0.1{request.target}", headers=request.headers, content=request.body
    )
    async with asyncio.timeout(LONGEST_SECONDS):
        response = await httpx.ASGITransport(gateway.app, raise_app_exceptions=False).handle_async_request(asked)
    return Answered(status=response.status_code, headers=dict(response.headers), body=await response.aread())
