"""The programs that a hub needs from the system."""

import re
import shutil
import subprocess
import sys

from shared.errors import Invalid

# The flag that prints each one's version, and the oldest that works.
NEEDED = {"tmux": ("-V", (3, 2)), "nats-server": ("-v", (2, 9)), "perl": ("-V:version", (5, 8))}
# Debian puts nats-server here, which is not on an ordinary user's PATH.
SYSTEM_PATH = "/usr/sbin"


def install_hint(name: str) -> str:
    return f"`brew install {name}`" if sys.platform == "darwin" else f"`sudo apt-get install {name}`"


def find(name: str) -> str:
    if path := shutil.which(name) or shutil.which(name, path=SYSTEM_PATH):
        return path
    raise Invalid(f"{name} is not installed; run {install_hint(name)}.")


def version(name: str) -> tuple[int, ...]:
    flag, oldest = NEEDED[name]
    said = subprocess.run([find(name), flag], capture_output=True, text=True, timeout=10).stdout
    found = re.search(r"(\d+)\.(\d+)", said)
    number = (int(found[1]), int(found[2])) if found else oldest  # A development build has no number.
    if number < oldest:
        raise Invalid(f"{name} {number[0]}.{number[1]} is too old; install {oldest[0]}.{oldest[1]} or later.")
    return number
