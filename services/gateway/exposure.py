"""The second port, which a tunnel or proxy is pointed at. It serves the signed routes and nothing else."""

import asyncio
import json
import logging
import shutil
import subprocess
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from services.gateway.context import Gateway
from shared import secrets
from shared.contracts.base import Call, Nothing
from shared.contracts.hooks import EXPOSE, GET_EXPOSURE, Expose, Exposure
from shared.contracts.hub import Check
from shared.contracts.settings import CURRENT_SETTINGS, SET_SETTING, SetSetting
from shared.errors import Conflict
from shared.guard import exposed
from shared.listening import bound, listen
from shared.topic import Topic
from shared.waiting import wait_for

if TYPE_CHECKING:
    import uvicorn

log = logging.getLogger(__name__)
topic = Topic[Gateway]()

RETRY_SECONDS = 10
EVERYWHERE = ("0.0.0.0", "::")


class Door:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._server: uvicorn.Server | None = None
        self._lock = asyncio.Lock()
        self.open_at = ""
        self.fault = ""

    def wanted(self) -> str:
        config = self._gateway.config
        if config.hook_port:
            return f"[{config.bind}]:{config.hook_port}" if ":" in config.bind else f"{config.bind}:{config.hook_port}"
        return self._gateway.settings.hooks_listen

    async def follow_the_settings(self) -> None:
        async with self._lock:
            wanted, self.fault = self.wanted(), ""
            if wanted == self.open_at:
                return
            await self.close()
            if wanted:
                chosen_by = "BACKLINE_HOOK_PORT" if self._gateway.config.hook_port else "hooks.listen"
                try:
                    self._server = await listen(exposed(self._gateway.app), bound(*_parts(wanted), chosen_by))
                    self.open_at = wanted
                except Conflict as problem:
                    self.fault = str(problem)

    async def close(self) -> None:
        server, self._server, self.open_at = self._server, None, ""
        if server:
            await server.shutdown()


door_of = cache(Door)


def _parts(listen_at: str) -> tuple[str, int]:
    address, _, port = listen_at.rpartition(":")
    return address.strip("[]"), int(port)


@topic.at_start
async def start(gateway: Gateway) -> None:
    async def keep_following() -> None:
        while True:
            change, before = gateway.settings_changes.next, door.fault
            await door.follow_the_settings()
            if door.fault and door.fault != before:
                log.warning("Webhooks are not let in. %s", door.fault)
            await wait_for(change, RETRY_SECONDS if door.fault else None)

    door = door_of(gateway)
    gateway.cleanup.push_async_callback(door.close)
    gateway.spawn(keep_following())


@topic.handles(EXPOSE)
async def expose(gateway: Gateway, request: Expose, call: Call) -> Exposure:
    async def change(key: str, value: str) -> None:
        await gateway.bus.call(SET_SETTING, SetSetting(key=key, value=value))
        gateway.use_settings(await gateway.bus.call(CURRENT_SETTINGS, Nothing()))
        await door.follow_the_settings()

    if gateway.config.hook_port:
        raise Conflict("BACKLINE_HOOK_PORT is in the hub's environment, which wins; change it there, and restart.")
    await gateway.need_settings()
    door, before = door_of(gateway), gateway.settings.hooks_listen
    await change("hooks.listen", request.listen)
    if fault := door.fault:
        await change("hooks.listen", before)
        raise Conflict(fault)
    if request.url is not None:
        await change("hooks.url", request.url)
    return await get_exposure(gateway, Nothing(), call)


@topic.handles(GET_EXPOSURE)
async def get_exposure(gateway: Gateway, request: Nothing, call: Call) -> Exposure:
    return Exposure(listen=door_of(gateway).open_at or None, url=await url(gateway))


async def url(gateway: Gateway) -> str:
    """Where a sender reaches the hub, as far as the hub can tell."""
    await gateway.need_settings()
    if named := gateway.settings.hooks_url or gateway.config.hook_url:
        return named.rstrip("/")
    if not (open_at := door_of(gateway).open_at):
        return gateway.config.url
    address, port = _parts(open_at)
    on_the_tailnet = shutil.which("tailscale") and await asyncio.to_thread(_tailnet_url, address, port)
    return on_the_tailnet or (f"http://127.0.0.1:{port}" if address in EVERYWHERE else f"http://{open_at}")


def _tailnet_url(address: str, port: int) -> str | None:
    for site, served in _tailscale("serve", "status").get("Web", {}).items():
        if urlsplit(served.get("Handlers", {}).get("/", {}).get("Proxy", "")).port == port:
            return f"https://{site.removesuffix(':443')}"
    if address in EVERYWHERE and (own := _tailscale("status").get("TailscaleIPs")):
        return f"http://{own[0]}:{port}"
    return None


def _tailscale(*words: str) -> dict[str, Any]:
    with suppress(OSError, ValueError, subprocess.TimeoutExpired):
        command = ["tailscale", *words, "--json"]
        done = subprocess.run(command, capture_output=True, timeout=3, env=secrets.without_secrets())
        return json.loads(done.stdout) or {}
    return {}


@topic.examines
async def checks(gateway: Gateway) -> list[Check]:
    door = door_of(gateway)
    if door.fault:
        cause, _, fix = door.fault.partition("; ")
        return [Check(name="webhooks' port", ok=False, detail=cause, fix=fix[0].upper() + fix[1:])]
    return [Check(name="webhooks' port", ok=True, detail=f"open at {door.open_at}")] * bool(door.open_at)
