"""A small disk: a tmpfs that only this process and its children can see."""

import subprocess

from tests.campaign import namespaces
from tests.campaign.filling import about_to_fill

SIZE = "256m"


class Disk:
    """Where no tmpfs can be mounted, it is a plain folder, which must never be filled."""

    def __init__(self, folder):
        self.folder, self._small = folder, "mount" in namespaces.entered()
        folder.mkdir()
        if self._small:
            subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={SIZE}", "campaign", folder], check=True)

    def about_to_fill(self):
        assert self._small
        return about_to_fill(self.folder)

    def close(self):
        if self._small:
            subprocess.run(["umount", "--lazy", self.folder], check=True)
