"""A small disk: a tmpfs that only this process and its children can see."""

import errno
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager

INSIDE = "CAMPAIGN_PRIVATE_MOUNTS"
MOUNT = ["mount", "-t", "tmpfs", "-o", "size=256m", "campaign"]


def enter_private_mounts():
    """Run this command again in a mount namespace of its own. Return if it is in one, or can have none."""
    if INSIDE in os.environ or not shutil.which("unshare"):
        return
    unshare = ["unshare", "--mount", *(["--map-root-user"] if os.geteuid() else [])]
    with tempfile.TemporaryDirectory() as folder:
        allowed = subprocess.run([*unshare, *MOUNT, folder], capture_output=True).returncode == 0
    if allowed:
        os.execvpe("unshare", [*unshare, sys.executable, *sys.orig_argv[1:]], os.environ | {INSIDE: "1"})


class Disk:
    """Where no tmpfs can be mounted, it is a plain folder, which must never be filled."""

    def __init__(self, folder):
        self.folder, self.small = folder, INSIDE in os.environ
        folder.mkdir()
        if self.small:
            subprocess.run([*MOUNT, folder], check=True)

    @contextmanager
    def full(self):
        """Yields a function that takes whatever has been freed since."""
        assert self.small
        path = self.folder / "filler"
        with path.open("ab", buffering=0) as filler:

            def top_up():
                try:
                    if free := shutil.disk_usage(self.folder).free:
                        os.posix_fallocate(filler.fileno(), path.stat().st_size, free)
                except OSError as error:  # Someone else wrote meanwhile.
                    if error.errno != errno.ENOSPC:
                        raise

            try:
                yield top_up
            finally:
                path.unlink()

    def close(self):
        if self.small:
            subprocess.run(["umount", "--lazy", self.folder], check=True)
