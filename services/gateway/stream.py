"""`GET /api/stream`: the router's feed as server-sent events."""

import asyncio
from collections.abc import AsyncIterator

from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from services.gateway.context import Gateway
from shared.contracts.base import Paged
from shared.contracts.feed import READ_FEED, ReadFeed
from shared.errors import TryLater

PATH = "/api/stream"


def add_routes(gateway: Gateway) -> None:
    async def stream(request: Request) -> Response:
        READ_FEED.authorise(request.scope["call"])
        resume = request.headers.get("last-event-id") or request.query_params.get("after")
        after = Paged.model_construct(after=resume).position()
        end = (await gateway.bus.call(READ_FEED, ReadFeed(after=None))).last
        events = _events(gateway, end if after is None else min(after, end))
        return StreamingResponse(events, media_type="text/event-stream", headers={"Cache-Control": "no-store"})

    gateway.app.add_route(PATH, stream)


async def _events(gateway: Gateway, after: int) -> AsyncIterator[str]:
    yield ": connected\n\n"
    while True:
        try:
            feed = await gateway.bus.call(READ_FEED, ReadFeed(after=after))
        except TryLater:
            await asyncio.sleep(1)
            yield ": the router is away\n\n"
            continue
        after = feed.last
        events = (f"id: {each.id}\nevent: {each.kind}\ndata: {each.model_dump_json()}\n\n" for each in feed.items)
        yield "".join(events) or ": still here\n\n"
