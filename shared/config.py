"""What the environment says about this hub. The command loads it on every run, so it is stdlib only."""

import os
import socket
from contextlib import suppress
from pathlib import Path

from shared.errors import Invalid

SERVICES = ("gateway", "router", "terminal", "notify")
# The router first, so that the others have heard all that its copy has sent. A paste journal stays on its host.
BACKED_UP = ("router", "gateway", "notify")
COMPOSE_LINK = "compose.json"


class Config:
    def __init__(self) -> None:
        self.home = Path(os.environ.get("BACKLINE_HOME") or "~/.backline").expanduser().absolute()
        if os.path.exists(self.home / "compose" / COMPOSE_LINK):  # noqa: PTH110  # Path.exists can raise.
            self.home /= "compose"
        self.under_compose = os.path.exists(self.home / COMPOSE_LINK)  # noqa: PTH110
        self.port = _number("BACKLINE_PORT", 65535) or self._last_port() or 7130
        self.service_port = _number("BACKLINE_SERVICE_PORT", 65535)
        self.bind = os.environ.get("BACKLINE_BIND") or "127.0.0.1"
        self.url = (os.environ.get("BACKLINE_URL") or f"http://127.0.0.1:{self.port}").rstrip("/")
        self.name = os.environ.get("BACKLINE_NAME") or socket.gethostname()
        self.agent = os.environ.get("BACKLINE_AGENT") or None
        self.nats_replicas = _number("BACKLINE_NATS_REPLICAS", 5) or 1
        self.nats_url = os.environ.get("BACKLINE_NATS_URL") or None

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
