"""Requests that were made on a joined host, which reaches only NATS. Each needs its own token, like any other."""

import asyncio

from starlette.types import Receive, Scope, Send

from services.gateway.context import Gateway
from services.gateway.tokens import admit_visitor
from shared.contracts.base import Call, Nothing
from shared.contracts.hosts import RELAY, Answered, Relayed
from shared.contracts.tokens import ADMIT_VISITOR
from shared.topic import Topic

topic = Topic[Gateway]()

LONGEST_SECONDS = 3700


@topic.handles(RELAY)
async def relay(gateway: Gateway, request: Relayed, call: Call) -> Answered:
    import httpx

    if call.host_id and f"{request.method} {request.target.partition('?')[0]}" == ADMIT_VISITOR.route:
        # A host has no owner's token. It vouches for its own visitors, whose tokens then work through it alone.
        body = (await admit_visitor(gateway, Nothing(), call)).model_dump_json().encode()
        return Answered(status=200, headers={"content-type": "application/json"}, body=body)

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        await gateway.app({**scope, "relayed_by": call.host_id}, receive, send)

    asked = httpx.Request(
        request.method, f"http://127.0.0.1{request.target}", headers=request.headers, content=request.body
    )
    async with asyncio.timeout(LONGEST_SECONDS):
        response = await httpx.ASGITransport(app, raise_app_exceptions=False).handle_async_request(asked)
    return Answered(status=response.status_code, headers=dict(response.headers), body=await response.aread())
