"""What the system knows of a pane's process."""

import asyncio
import os
import select
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path


@contextmanager
def calling_at_exit(pid: int, callback: Callable[[], None]) -> Iterator[None]:
    """tmux cannot be relied on for this: Debian's build misses about half of its panes' exits."""
    loop = asyncio.get_running_loop()
    with ExitStack() as cleanup:
        with suppress(OSError):  # Already gone, which the first look at the pane finds.
            if sys.platform == "linux":
                descriptor = os.pidfd_open(pid)
                cleanup.callback(os.close, descriptor)
            else:
                queue = select.kqueue()
                cleanup.callback(queue.close)
                queue.control([select.kevent(pid, select.KQ_FILTER_PROC, fflags=select.KQ_NOTE_EXIT)], 0)
                descriptor = queue.fileno()

            def exited() -> None:
                loop.remove_reader(descriptor)
                callback()

            loop.add_reader(descriptor, exited)
            cleanup.callback(loop.remove_reader, descriptor)
        yield


def runs_a_command(pid: int) -> bool:
    """Whether a shell has handed its terminal to another process. Known on Linux only."""
    with suppress(OSError):
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
        return fields[5] != fields[2]  # The terminal's foreground group, and the shell's own.
    return False
