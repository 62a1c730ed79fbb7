"""Runs services in this process. They talk over NATS just as they do apart."""

import asyncio
import signal
import socket
import sys
from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import replace
from importlib import import_module
from typing import TYPE_CHECKING

import uvloop

from backline.hub.admitting import keep_admitting
from backline.hub.nats_server import NatsServer
from backline.hub.upgrading import installed, until_upgraded
from shared import credentials
from shared.config import Config
from shared.errors import TryLater
from shared.listening import listen
from shared.logs import SERVICE
from shared.waiting import cancel

if TYPE_CHECKING:  # A process that runs only NATS does not need it, and its start would slow the others'.
    from shared.service import Service

STOP_SECONDS = 30

Ready = Callable[[str], None]
"""Told `running`, and before that `standing by` if it waits for another process to fail."""


def serve(config: Config, names: list[str], nats: NatsServer | None, listener: socket.socket, ready: Ready) -> bool:
    """Returns True if it stopped in order to restart onto a new version."""
    # A database thread gives up the interpreter at every statement, and by default waits 5 ms for it.
    sys.setswitchinterval(0.0005)
    return uvloop.run(_serve(config, names, nats, listener, ready))


async def _serve(
    config: Config, names: list[str], nats: NatsServer | None, listener: socket.socket, ready: Ready
) -> bool:
    stop, version = asyncio.Event(), installed()

    def on_signal() -> None:
        if not stop.is_set():
            signal.alarm(STOP_SECONDS)  # It ends the process, should a peer that has gone hold up the stop.
        stop.set()

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, on_signal)
    services: dict[str, Service] = {name: import_module(f"services.{name}.app").create(config) for name in names}
    async with AsyncExitStack() as running:
        # asyncio would cancel what is left only once, and then wait for ever for a reconnect that ignored it.
        running.push_async_callback(lambda: cancel(asyncio.all_tasks() - {asyncio.current_task()}))
        # The router goes first, as the others ask it for the settings.
        for service in sorted(services.values(), key=lambda service: not service.owns_settings):
            service.neighbours = list(services.values())
            # In a task, so that a standby can be stopped while it waits.
            starting = asyncio.create_task(running.enter_async_context(service.running()))
            outcomes = [starting, asyncio.create_task(stop.wait())]
            while not (await asyncio.wait(outcomes, timeout=0.2, return_when="FIRST_COMPLETED"))[0]:
                if service.database.store.standing_by and service.runs_alone:
                    ready("standing by")
                    await asyncio.wait(outcomes, return_when="FIRST_COMPLETED")
            if not starting.done():
                await cancel([starting])
                return False
            starting.result()
        if nats:
            own_node = replace(credentials.of_the_hub(config), urls=[nats.url])
            running.push_async_callback(cancel, [asyncio.create_task(keep_admitting(nats, own_node))])
        if front := services.get("gateway") or next(iter(services.values()), None):
            SERVICE.set(front.name)
            running.push_async_callback((await listen(front.app, listener)).shutdown)
        ready("running")
        upgraded = asyncio.create_task(until_upgraded(list(services.values()), version))
        endings = [asyncio.create_task(each.wait()) for each in (stop, *(each.failed for each in services.values()))]
        await asyncio.wait([upgraded, *endings], return_when="FIRST_COMPLETED")
        if not stop.is_set() and not upgraded.done():
            raise TryLater("NATS closed the connection for good, or a standby took over; see `backline logs`.")
    return not stop.is_set()
