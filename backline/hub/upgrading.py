"""Notices that another version has been installed, and picks a quiet moment to restart onto it."""

import asyncio
import logging
import subprocess
import sys
import sysconfig
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from shared.waiting import wait_for

if TYPE_CHECKING:
    from shared.service import Service

log = logging.getLogger(__name__)

_PACKAGES = Path(sysconfig.get_path("purelib"))


def installed() -> bytes:
    """The installer's list of every file with its hash. It is missing in the middle of an install."""
    with suppress(OSError):
        return b"".join(map(Path.read_bytes, _PACKAGES.glob("backline-*.dist-info/RECORD")))
    return b""


def _loads(services: Sequence["Service"]) -> bool | None:
    """None if the machine could not tell."""
    modules = ["backline.main", "backline.hub.serve", *(f"services.{service.name}.app" for service in services)]
    with suppress(OSError, subprocess.TimeoutExpired):
        trial = [sys.executable, "-P", "-c", f"import {', '.join(modules)}"]
        return subprocess.run(trial, capture_output=True, timeout=120).returncode == 0
    return None


async def until_upgraded(services: Sequence["Service"], running: bytes) -> None:
    if not services:
        await asyncio.Event().wait()  # NATS alone is left running, as every other part depends on it.
    first, seen, broken = services[0], running, None
    while True:
        await wait_for(first.settings_changes.next, first.settings.timing_monitor_interval_seconds)
        before, seen = seen, installed()
        # The same at two sweeps, so that the installer has finished.
        if not first.settings.hub_restart_on_upgrade or seen in (b"", running) or seen != before:
            continue
        # Installing a library that it lacked changes the folder, and earns it another trial.
        if (install := (seen, (await asyncio.to_thread(_PACKAGES.stat)).st_mtime_ns)) == broken:
            continue
        if loads := await asyncio.to_thread(_loads, services):
            break
        if loads is False:
            log.warning("A newly installed Backline does not load, so this one keeps running")
            broken = install
    while any(service.is_busy() for service in services):  # noqa: ASYNC110
        await asyncio.sleep(0.05)
    log.info("Restarting onto the newly installed version")
