"""The campaign's hands in a container: it answers each line of JSON, which names a function and its arguments.

Starting a command there takes far longer than a delivery, so this is started first, and told when to strike.
"""

import fcntl
import json
import os
import shutil
import signal
import socket
import struct
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

from tests.campaign.filling import about_to_fill
from tests.campaign.links import Link

HOME = Path("/var/lib/backline")
TMUX_SOCKET = HOME / "terminal/tmux.sock"
_SIOCSIFFLAGS, _UP, _MULTICAST = 0x8914, 0x1, 0x1000


class Hands:
    def __init__(self):
        self._faults, self._struck = [], ExitStack()

    def run(self, *command):
        return subprocess.check_output(command, text=True)

    def find(self, name, *words):
        """A process of this name whose command line has these words."""
        for folder in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                line = (folder / "cmdline").read_text().split("\0")
                if (folder / "comm").read_text().strip() == name and set(words) <= set(line):
                    return int(folder.name)
        return None

    def signal(self, pid, number):
        os.kill(pid, number)

    def wipe(self, pid):
        os.kill(pid, signal.SIGSTOP)
        shutil.rmtree(HOME / "nats/jetstream")
        os.kill(pid, signal.SIGKILL)

    def start_tmux(self, variables):
        """As `Clock` does."""
        settings = Path("/tmp/tmux.conf")
        settings.write_text("set-environment -gu LD_PRELOAD\n")
        environment = {name: value for name, value in os.environ.items() if not name.startswith("BACKLINE_")}
        command = ["tmux", "-u", "-D", "-S", TMUX_SOCKET, "-f", settings]
        subprocess.Popen(command, env=environment | variables, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)

    def tmux_listens(self):
        return TMUX_SOCKET.exists()

    def delivery_marks(self):
        return [launch.stat().st_mtime_ns for launch in (HOME / "terminal/launches").iterdir()]

    def prepare_to_fill(self):
        self._faults = [about_to_fill(disk) for disk in Path("/disks").iterdir()]

    def fill(self):
        for fault in self._faults:
            self._struck.enter_context(fault)

    def empty(self):
        self._struck.close()

    def link_to_nats(self):
        self._link = Link(4222, "nats-itself", listen=4222)

    def slow(self, seconds):
        self._link.slow(seconds)

    def set_interface(self, up):
        with socket.socket() as handle:
            fcntl.ioctl(handle, _SIOCSIFFLAGS, struct.pack("16sH22x", b"eth0", _MULTICAST | _UP * up))


if __name__ == "__main__":
    hands = Hands()
    print(flush=True)
    for line in sys.stdin:
        name, *arguments = json.loads(line)
        print(json.dumps(getattr(hands, name)(*arguments)), flush=True)
