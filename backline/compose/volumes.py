"""The start-up secrets: written once by `setup`, and read-only everywhere else."""

import socket
from pathlib import Path

from shared import secrets
from shared.config import COMPOSE_HOST, Config
from shared.credentials import Credential, password_of
from shared.errors import Conflict, TryLater

DATABASE_HOST = "postgres"
NATS_URL = "tls://nats:4222"


class StartupSecrets:
    def __init__(self, root: Path) -> None:
        self._nats_token = root / "bus" / "token"
        # The only one that `terminal` gets, since agents can read it.
        self._host_credential = root / "host" / "credential"
        self._storage = root / "database" / "storage"
        self._password = root / "database" / "password"

    def set_up(self) -> None:
        """Runs after `choose_postgres` when that profile is on, so the first start decides."""
        from shared.certificates import Authority

        token = _write_once(self._nats_token, secrets.new_token())
        credential = Credential([NATS_URL], COMPOSE_HOST, password_of(token, COMPOSE_HOST), Authority(token).base64)
        secrets.write_private(self._host_credential, credential.encode())
        _write_once(self._storage, "sqlite")

    def choose_postgres(self) -> None:
        if _write_once(self._storage, "postgres") != "postgres":
            raise Conflict(
                "This hub is stored in SQLite, and PostgreSQL would start empty. Leave the postgres profile off, "
                "or delete the hub and all its data with `docker compose --profile postgres down --volumes`."
            )
        _write_once(self._password, secrets.new_token())

    def hand_over(self, config: Config, service: str) -> None:
        """Copy into a service's home, where every command run in its container finds them."""
        if service == "terminal":
            secrets.write(config, secrets.HOST_CREDENTIAL, self._host_credential.read_text())
            return
        secrets.write(config, secrets.NATS_TOKEN, self._nats_token.read_text())
        if service != "nats" and self._storage.read_text() == "postgres":
            url = f"postgresql://backline:{self._password.read_text()}@{DATABASE_HOST}/backline"
            secrets.write(config, secrets.DATABASE_URL, url)


def require_postgres() -> None:
    try:
        socket.create_connection((DATABASE_HOST, 5432), timeout=10).close()
    except OSError:
        raise TryLater(
            "This hub is stored in PostgreSQL, which is not running; run `docker compose --profile postgres up`."
        ) from None


def _write_once(path: Path, text: str) -> str:
    if not path.exists():
        secrets.write_private(path, text)
    return path.read_text()
