"""Keeps nats-server's users in step with the router's hosts."""

import asyncio
import logging
from contextlib import suppress

from nats.aio.msg import Msg

from backline.hub.nats_config import other_users
from backline.hub.nats_server import NatsServer
from shared.bus import Bus
from shared.contracts.base import Nothing
from shared.contracts.hosts import ADMISSIONS, ADMISSIONS_CHANGED
from shared.credentials import Credential
from shared.errors import Problem
from shared.logs import SERVICE
from shared.waiting import wait_for

log = logging.getLogger(__name__)

# An announcement can be missed, as by a node that was cut off from its cluster.
SWEEP_SECONDS = 30


async def keep_admitting(server: NatsServer, credential: Credential) -> None:
    SERVICE.set("nats")
    changed = asyncio.Event()

    async def on_change(_: Msg | None = None) -> None:
        changed.set()

    async with asyncio.TaskGroup() as tasks:
        bus = Bus("nats", tasks.create_task)
        bus.after_connect.append(on_change)
        try:
            await bus.connect(credential, on_closed=lambda: None, patience=None)
            await bus.nats.subscribe(ADMISSIONS_CHANGED, cb=on_change)
            while True:
                changed.clear()
                pause = 0.5
                with suppress(Problem, OSError):  # The router is away, or the disk is full.
                    users = other_users(server.token, await bus.call(ADMISSIONS, Nothing()))
                    await asyncio.to_thread(server.admit, users)
                    pause = SWEEP_SECONDS
                await wait_for(changed, pause)
        finally:
            await bus.close()
