"""A person at a terminal, attached to an agent with `backline agent attach`."""

import fcntl
import os
import pty
import struct
import subprocess
import termios
import threading
from contextlib import contextmanager, suppress

from tests.support.hub import BACKLINE
from tests.support.waiting import eventually


@contextmanager
def attached(agent, through_the_hub=True, prefix=()):
    """Yields a function that presses keys. `prefix` runs tmux somewhere else."""
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("HHHH", 51, 200, 0, 0))
    by_tmux = [*prefix, "tmux", "-u", "-S", agent.socket, "attach", "-t", agent.pane]
    client = subprocess.Popen(
        [BACKLINE, "agent", "attach", agent.name] if through_the_hub else by_tmux,
        stdin=theirs, stdout=theirs, stderr=theirs, start_new_session=True,
        env=agent.hub.environment | {"TERM": "xterm"},
    )  # fmt: skip
    os.close(theirs)

    def keep_reading():
        with suppress(OSError):
            while os.read(ours, 65536):
                pass

    reader = threading.Thread(target=keep_reading, daemon=True)
    reader.start()
    try:
        eventually(lambda: agent.tmux("list-clients"))
        yield lambda keys: os.write(ours, keys.encode())
    finally:
        client.terminate()
        client.wait(10)
        reader.join(10)
        os.close(ours)
