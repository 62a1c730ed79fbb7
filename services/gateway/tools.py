"""`/mcp`: the tools of `shared/contracts/tools.py`. It lets an agent send from inside a sandbox with no network."""

import asyncio
from importlib import import_module

from starlette.types import ASGIApp, Receive, Scope, Send

from services.gateway.context import Gateway


class LazyTools:
    """The SDK takes a second and tens of megabytes to load, so it waits for the first request."""

    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._app: asyncio.Future[ASGIApp] | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self._app is None:
            self._app = asyncio.get_running_loop().create_future()
            self._gateway.spawn(self._serve(self._app))
        await (await asyncio.shield(self._app))(scope, receive, send)

    async def _serve(self, app: asyncio.Future[ASGIApp]) -> None:
        await asyncio.to_thread(import_module, "services.gateway.tool_server")
        from services.gateway.tool_server import create_manager

        manager = create_manager(self._gateway)
        async with manager.run():
            app.set_result(manager.handle_request)
            await asyncio.Event().wait()


def add_routes(gateway: Gateway) -> None:
    gateway.app.router.add_route("/mcp", LazyTools(gateway), methods=["POST"])  # type: ignore[arg-type]
