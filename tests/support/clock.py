"""One wall clock, which a test can step, for a hub's services and its tmux."""

import shutil
from pathlib import Path

from tests.support.hub import write_script

LIBRARY = next(Path("/usr/lib").glob("*/faketime/libfaketime.so.1"), None)


class Clock:
    """Make it before the hub starts, and start that with `PLANT`. Monotonic clocks are left alone."""

    PLANT = "stepped_clock"

    def __init__(self, hub):
        self.reaches_tmux = bool(LIBRARY)
        self._file, self._offset = hub.root / "clock", 0
        self.step(0)
        hub.environment["CLOCK_FILE"] = str(self._file)
        if LIBRARY:
            settings = ["FAKETIME_NO_CACHE=1", "FAKETIME_DONT_FAKE_MONOTONIC=1"]
            faked = ["env", f"LD_PRELOAD={LIBRARY}", f"FAKETIME_TIMESTAMP_FILE={self._file}", *settings]
            (hub.root / "bin" / "tmux").unlink()
            write_script(hub.root / "bin" / "tmux", [*faked, shutil.which("tmux")])

    def step(self, seconds):
        self._offset += seconds
        draft = self._file.with_suffix(".new")
        draft.write_text(f"{self._offset:+}\n")
        draft.replace(self._file)
