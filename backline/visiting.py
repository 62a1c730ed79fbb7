"""With no agent's token, `backline mcp` is a visitor: it trades what it can read for a token good for the ledger."""

import os
import threading
from contextlib import suppress

from backline import client
from backline.client import Json
from shared import credentials, secrets
from shared.config import Config
from shared.errors import Problem

ME = "/api/ledger/visitors/me"


class Visit:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._admitted = self._has_called = False
        self._watched: bool | None = None

    def prepare_for(self, message: Json) -> None:
        """Until this has returned, nothing may be sent: it would go with the owner's token."""
        from backline.identity import introduction

        is_call, params = message["method"] == "tools/call", message.get("params")
        opens = is_call and isinstance(params, dict) and params.get("name") == "open_session"
        with self._lock:
            if not self._admitted:
                self._admit()
            # A CLI may start its servers before it writes its presence file, and changes that file at /clear.
            if self._watched is None or opens or (is_call and not self._has_called):
                self._watched = client.call("PUT", ME, **introduction())["watched"]
                self._has_called |= is_call

    def _admit(self) -> None:
        config = Config()
        if config.joined and (host := credentials.of_a_host(config)):
            os.environ[secrets.OWNER_TOKEN] = host.password or ""
        os.environ[secrets.OWNER_TOKEN] = client.call("POST", "/api/ledger/visitors")["token"]
        self._admitted = True

    def leave(self) -> None:
        """Where no terminal can see this process, such as outside Compose's container, only it can say so."""
        if self._admitted and not self._watched:
            with suppress(Problem):
                client.call("DELETE", ME)
