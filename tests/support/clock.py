"""A wall clock, which a test can step, for a hub's services and its tmux server."""

import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

from tests.support.waiting import eventually

LIBRARY = next(Path("/usr/lib").glob("*/faketime/libfaketime.so.1"), None)


def faketime_variables(library, file):
    return {
        # With the jemalloc of newer tmux builds ahead of libc, the library deadlocks.
        "LD_PRELOAD": f"{library} {LIBRARY.parents[1]}/libc.so.6",
        "FAKETIME_TIMESTAMP_FILE": str(file),
        "FAKETIME_NO_CACHE": "1",
        "FAKETIME_DONT_FAKE_MONOTONIC": "1",
    }


class ClockFile:
    """The clock's offset in seconds."""

    def __init__(self, file):
        self.file, self._offset = file, 0
        self.step(0)

    def step(self, seconds):
        self._offset += seconds
        draft = self.file.with_suffix(".new")
        draft.write_text(f"{self._offset:+}\n")
        draft.replace(self.file)


class Clock(ClockFile):
    """Make it before the hub starts, and start that with `PLANT`. Monotonic clocks are left alone."""

    PLANT = "stepped_clock"

    def __init__(self, hub, host=None):
        """With `host`, it is that part's alone, which is started with `file` as its CLOCK_FILE."""
        super().__init__(hub.root / f"clock-{host or 'hub'}")
        if not host:
            hub.environment["CLOCK_FILE"] = str(self.file)
        self._server = self._start_tmux(hub, host or "terminal") if LIBRARY else None

    def _start_tmux(self, hub, part):
        """Only the server gets the library, which leaves shared memory behind in each process that is killed."""
        socket, settings = hub.home_of(part) / "terminal" / "tmux.sock", hub.root / "tmux.conf"
        for folder in (socket.parent.parent, socket.parent):
            folder.mkdir(0o700, parents=True, exist_ok=True)
        settings.write_text("set-environment -gu LD_PRELOAD\n")
        environment = {name: value for name, value in hub.environment.items() if not name.startswith("BACKLINE_")}
        environment |= faketime_variables(LIBRARY, self.file)
        command = [shutil.which("tmux"), "-u", "-D", "-S", socket, "-f", settings]
        server = subprocess.Popen(command, env=environment, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
        eventually(socket.exists)
        return server

    def close(self):
        if self._server:
            self._server.terminate()
            with suppress(subprocess.TimeoutExpired):  # It waits for a control client that may never leave.
                self._server.wait(5)
            self._server.kill()
            self._server.wait()
