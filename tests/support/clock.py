"""One wall clock, which a test can step, for a hub's services and its tmux server."""

import shutil
import subprocess
from pathlib import Path

from tests.support.waiting import eventually

LIBRARY = next(Path("/usr/lib").glob("*/faketime/libfaketime.so.1"), None)


class Clock:
    """Make it before the hub starts, and start that with `PLANT`. Monotonic clocks are left alone."""

    PLANT = "stepped_clock"

    def __init__(self, hub):
        self.reaches_tmux = bool(LIBRARY)
        self._file, self._offset = hub.root / "clock", 0
        self.step(0)
        hub.environment["CLOCK_FILE"] = str(self._file)
        self._server = self._start_tmux(hub) if LIBRARY else None

    def _start_tmux(self, hub):
        """Only the server gets the library, which leaves shared memory behind in each process that is killed."""
        socket, settings = hub.home_of("terminal") / "terminal" / "tmux.sock", hub.root / "tmux.conf"
        for folder in (socket.parent.parent, socket.parent):
            folder.mkdir(0o700, exist_ok=True)
        settings.write_text("set-environment -gu LD_PRELOAD\n")
        environment = {name: value for name, value in hub.environment.items() if not name.startswith("BACKLINE_")} | {
            "LD_PRELOAD": str(LIBRARY),
            "FAKETIME_TIMESTAMP_FILE": str(self._file),
            "FAKETIME_NO_CACHE": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
        }
        command = [shutil.which("tmux"), "-u", "-D", "-S", socket, "-f", settings]
        server = subprocess.Popen(command, env=environment, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
        eventually(socket.exists)
        return server

    def step(self, seconds):
        self._offset += seconds
        draft = self._file.with_suffix(".new")
        draft.write_text(f"{self._offset:+}\n")
        draft.replace(self._file)

    def close(self):
        if self._server:
            self._server.terminate()
            self._server.wait(20)
