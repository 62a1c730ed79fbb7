"""What the environment says about this hub. The command loads it on every run, so it is stdlib only."""

import os
import socket
from contextlib import suppress
from pathlib import Path

from shared.errors import Invalid

SERVICES = ("gateway", "router", "terminal", "notify", "sources", "ledger", "bots")
ONE_PER_HUB = tuple(service for service in SERVICES if service != "terminal")  # The router speaks for the terminals.
# The router first, so that the others have heard all that its copy has sent. A paste journal stays on its host.
BACKED_UP = ("router", "gateway", "notify", "sources", "ledger", "bots")
COMPOSE_LINK = "compose.json"
COMPOSE_HOST = "compose"
JOINED_AS = "joined-as"
NATS_PORT = 7122


class Config:
    def __init__(self) -> None:
        self.home = Path(os.environ.get("BACKLINE_HOME") or "~/.backline").expanduser().absolute()
        for folder, mark in (("compose", COMPOSE_LINK), ("joined", JOINED_AS)):
            if os.path.exists(self.home / folder / mark):  # noqa: PTH110  # Path.exists can raise.
                self.home /= folder
        self.under_compose = os.path.exists(self.home / COMPOSE_LINK)  # noqa: PTH110
        self.joined = os.path.exists(self.home / JOINED_AS)  # noqa: PTH110
        self.port = _number("BACKLINE_PORT", 65535) or self._last_port() or 7130
        self.service_port = _number("BACKLINE_SERVICE_PORT", 65535)
        self.hook_port = _number("BACKLINE_HOOK_PORT", 65535)
        self.hook_url = os.environ.get("BACKLINE_HOOK_URL", "").strip()
        self.bind = os.environ.get("BACKLINE_BIND") or "127.0.0.1"
        self.url = (os.environ.get("BACKLINE_URL") or f"http://127.0.0.1:{self.port}").rstrip("/")
        self.name = self._given_name() or os.environ.get("BACKLINE_NAME") or socket.gethostname()
        self.agent = os.environ.get("BACKLINE_AGENT") or None
        self.nats_replicas = _number("BACKLINE_NATS_REPLICAS", 5) or 1
        self.nats_url = os.environ.get("BACKLINE_NATS_URL") or None
        self.nats_bind = os.environ.get("BACKLINE_NATS_BIND", "").strip()
        self.nats_port = _number("BACKLINE_NATS_PORT", 65535)
        self.nats_cluster = os.environ.get("BACKLINE_NATS_CLUSTER", "").replace(",", " ").split()
        self.nats_cluster_port = _number("BACKLINE_NATS_CLUSTER_PORT", 65535) or 6222

    def _given_name(self) -> str | None:
        """What the hub calls this host, if it is the hub that decides."""
        if self.under_compose:
            return COMPOSE_HOST
        return (self.home / JOINED_AS).read_text() if self.joined else None

    def _last_port(self) -> int | None:
        """A home keeps its port: running agents go on calling it, and BACKLINE_HOME alone finds the hub."""
        with suppress(OSError, ValueError):
            return int((self.home / "run" / "gateway.url").read_text().rpartition(":")[2])
        return None

    def folder(self, name: str) -> Path:
        """A folder under the home that only this user can enter."""
        self.home.mkdir(0o700, parents=True, exist_ok=True)
        path = self.home / name
        path.mkdir(0o700, exist_ok=True)
        return path


def _number(variable: str, most: int) -> int:
    """0 when it is not set."""
    text = os.environ.get(variable, "").strip()
    if text and not (text.isdecimal() and 0 < int(text) <= most):
        raise Invalid(f"{variable} is {text!r}; set it to a number from 1 to {most}.")
    return int(text or 0)
