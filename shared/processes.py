"""Naming a process so that no later one is mistaken for it."""

import os
import sys
from contextlib import suppress
from pathlib import Path


def started(pid: int) -> str | None:
    """When it started, in the system's own units. None if it has ended; PermissionError if it is hidden."""
    try:
        os.kill(pid, 0)
        return _start_of_a_live(pid)
    except (ProcessLookupError, FileNotFoundError):
        return None


def _start_of_a_live(pid: int) -> str | None:
    if sys.platform == "linux":
        # Ticks since boot. psutil adds the time of the boot, which moves whenever the clock is set.
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
        return None if fields[0] == b"Z" else fields[19].decode()
    import psutil

    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(pid)
        return None if process.status() == psutil.STATUS_ZOMBIE else str(process.create_time())
    return None


def boot() -> str:
    """Changes when the machine restarts. Empty where `started` is a date, and so needs none."""
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip() if sys.platform == "linux" else ""


def namespace() -> str:
    """A pid means one process only within this."""
    return str(Path("/proc/self/ns/pid").readlink()) if sys.platform == "linux" else ""
