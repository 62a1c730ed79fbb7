"""Keeping a small file system full."""

import errno
import os
import shutil
import threading
from contextlib import contextmanager

SPARE_BYTES = 8 << 20
LARGEST_BYTES = 1 << 29


def about_to_fill(folder):
    """Take most of the room now, which is slow, and the rest on entering the result."""
    assert shutil.disk_usage(folder).total <= LARGEST_BYTES, f"{folder} is not on a small disk"
    filler = folder / "filler"
    _take_room(filler, leaving=SPARE_BYTES)
    return _kept_full(filler)


@contextmanager
def _kept_full(filler):
    over = threading.Event()

    def take_what_is_freed():
        while not over.wait(0.005):
            _take_room(filler)

    _take_room(filler)
    keeper = threading.Thread(target=take_what_is_freed)
    keeper.start()
    try:
        yield
    finally:
        over.set()
        keeper.join()
        filler.unlink()


def _take_room(filler, leaving=0):
    with filler.open("ab") as file:
        while (room := shutil.disk_usage(filler).free - leaving) > 0:
            try:
                os.posix_fallocate(file.fileno(), filler.stat().st_size, room)
            except OSError as error:  # Someone else wrote meanwhile.
                if error.errno != errno.ENOSPC:
                    raise
