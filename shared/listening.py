"""Serving an app on a port. It loads uvicorn late, as `up` binds its port before the slow imports."""

import os
import socket
from typing import TYPE_CHECKING

from shared.errors import Conflict

if TYPE_CHECKING:
    import uvicorn
    from starlette.types import ASGIApp


def bound(address: str, port: int, chosen_by: str) -> socket.socket:
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    try:
        return socket.create_server((address, port), family=family, backlog=1024)
    except OSError as error:
        raise Conflict(
            f"Port {port} on {address} is taken or not allowed ({os.strerror(error.errno or 0)}); "
            f"stop what uses it, or set {chosen_by} to a free port."
        ) from None


async def listen(app: "ASGIApp", listener: socket.socket) -> "uvicorn.Server":
    import uvicorn

    settings = uvicorn.Config(
        app,
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=1,
    )
    settings.load()
    server = uvicorn.Server(settings)
    server.lifespan = settings.lifespan_class(settings)
    # Not `serve`: its loop wakes ten times a second, which would be most of an idle hub's CPU.
    await server.startup([listener])
    return server
