"""Private namespaces for the campaign, so that its mounts and its network touch nothing else on the machine."""

import os
import subprocess
import sys
import tempfile

_INSIDE = "CAMPAIGN_NAMESPACES"
# What the campaign will do in each.
_TRIALS = {
    "mount": 'mount -t tmpfs campaign "$0"',
    "net": "ip link add name hub type bridge && ip link add name near type veth peer name far && nsenter --version",
}


def entered():
    return os.environ.get(_INSIDE, "").split()


def enter(wanted):
    """Run this command again in those of the wanted namespaces that are allowed. Return once in them."""
    if _INSIDE in os.environ:
        return
    os.environ["PATH"] += ":/usr/sbin:/sbin"
    if allowed := list(filter(_is_allowed, wanted)):
        environment = os.environ | {_INSIDE: " ".join(allowed)}
        os.execvpe("unshare", [*_unshare(allowed), sys.executable, *sys.orig_argv[1:]], environment)


def _unshare(kinds):
    return ["unshare", *(f"--{kind}" for kind in kinds), *(["--map-root-user"] if os.geteuid() else [])]


def _is_allowed(kind):
    with tempfile.TemporaryDirectory() as folder:
        trial = ["env", *_unshare([kind]), "sh", "-c", _TRIALS[kind], folder]
        return subprocess.run(trial, capture_output=True).returncode == 0
