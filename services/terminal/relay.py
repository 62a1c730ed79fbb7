"""On a joined host, the hub's API on loopback, carried over NATS. So the hub opens one port, and that has TLS."""

from collections.abc import Awaitable, Callable
from dataclasses import replace

from starlette.requests import Request
from starlette.responses import Response

from services.terminal.context import Terminal
from shared.contracts import OPERATIONS
from shared.contracts.hosts import RELAY, Relayed
from shared.contracts.tools import TOOLS
from shared.http import read_body

_PASSED_ON = ("authorization", "accept", "content-type", "mcp-")
# So that the gateway's own answer to a slow service arrives first.
MARGIN_SECONDS = 2


def add_routes(terminal: Terminal) -> None:
    routes = {operation.route: operation.timeout for operation in OPERATIONS if operation.route}
    routes["POST /mcp"] = max(operation.timeout for operation in TOOLS.values())
    for route, seconds in routes.items():
        method, path = route.split()
        terminal.app.add_route(path, _endpoint(terminal, seconds + MARGIN_SECONDS), methods=[method])


def _endpoint(terminal: Terminal, seconds: float) -> Callable[[Request], Awaitable[Response]]:
    operation = replace(RELAY, timeout=seconds)

    async def endpoint(request: Request) -> Response:
        relayed = Relayed(
            method=request.method,
            target=(request.scope["raw_path"] + b"?" + request.scope["query_string"]).decode("latin-1"),
            headers={name: value for name, value in request.headers.items() if name.startswith(_PASSED_ON)},
            body=await read_body(request),
        )
        answered = await terminal.bus.call(operation, relayed)
        return Response(answered.body, answered.status, answered.headers)

    return endpoint
