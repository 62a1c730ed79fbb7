"""Printing a message in a shell's pane. It goes to the terminal's output, so nothing can run it."""

import os
import select
from collections.abc import Sequence
from contextlib import suppress

from services.terminal.screen import fingerprint
from services.terminal.tmux.pane import Snapshot

STALL_SECONDS = 5


def show(snapshot: Snapshot, text: str) -> None:
    """Print above the prompt, then draw the prompt's row again. Blocks: use a thread."""
    screen = snapshot.screen
    lines = text.replace("\n", "\r\n")
    output = memoryview(
        f"\r\x1b[2K{lines}\r\n{screen.styled[screen.cursor_y]}\x1b[0m\x1b[{screen.cursor_x + 1}G".encode()
    )
    with suppress(OSError):
        descriptor = os.open(snapshot.tty, os.O_WRONLY | os.O_NOCTTY | os.O_NONBLOCK)
        try:
            writable = select.poll()
            writable.register(descriptor, select.POLLOUT)
            while output and writable.poll(STALL_SECONDS * 1000):
                with suppress(BlockingIOError):
                    output = output[os.write(descriptor, output) :]
        finally:
            os.close(descriptor)


def rows_for(text: str) -> int:
    return text.count("\n") + len(text) // 20


def is_shown(rows: Sequence[str], text: str) -> bool:
    """By its end, as the start of a long message has scrolled away."""
    return fingerprint(text[-2000:]) in fingerprint("".join(rows))
