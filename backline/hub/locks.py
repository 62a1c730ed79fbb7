"""A lock file per running part of a hub. The system frees it however the process ends."""

import fcntl
import os
import signal
import time
from contextlib import suppress
from pathlib import Path

from shared.config import Config
from shared.errors import Conflict

STOP_SECONDS = 10


def try_lock(path: Path, within: float = 0) -> int | None:
    descriptor, deadline = os.open(path, os.O_RDWR | os.O_CREAT, 0o600), time.monotonic() + within
    while True:
        with suppress(BlockingIOError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return descriptor
        if time.monotonic() >= deadline:
            os.close(descriptor)
            return None
        time.sleep(0.01)


def is_free(path: Path, within: float = 0) -> bool:
    if (descriptor := try_lock(path, within)) is not None:
        os.close(descriptor)
    return descriptor is not None


def any_held(config: Config) -> bool:
    return not all(map(is_free, config.home.glob("run/*.lock")))


def claim(config: Config, part: str) -> int:
    path = config.folder("run") / f"{part}.lock"
    if (descriptor := try_lock(path, within=0.2)) is None:
        raise Conflict(
            f"Backline's {part} is already running in {config.home} (process {path.read_text()}). "
            "Stop it with `backline down`, or set BACKLINE_HOME and BACKLINE_PORT for a second hub."
        )
    sign(descriptor)
    return descriptor


def sign(descriptor: int) -> None:
    os.ftruncate(descriptor, 0)
    os.pwrite(descriptor, str(os.getpid()).encode(), 0)


def store_lock(config: Config) -> Path:
    """Held by nats-server itself, so it is free only once that has exited."""
    return config.folder("nats") / "store.lock"


def stop_all(config: Config) -> list[str]:
    held = {path: int(path.read_text()) for path in (config.home / "run").glob("*.lock") if not is_free(path)}
    for number in (signal.SIGTERM, signal.SIGKILL):
        for pid in {pid for path, pid in held.items() if not is_free(path)}:
            with suppress(ProcessLookupError):
                os.kill(pid, number)
        deadline = time.monotonic() + STOP_SECONDS
        for path in held:
            is_free(path, deadline - time.monotonic())
    if held:
        is_free(store_lock(config), STOP_SECONDS)
    return sorted(path.stem for path in held)
