"""What a container runs. Its argument is a service, `nats`, `setup`, `setup-postgres`, `health` or `health-nats`."""

import os
import signal
import socket
import subprocess
import sys
import time
from http.client import HTTPConnection
from pathlib import Path

from backline.compose import volumes
from shared import secrets
from shared.config import SERVICES, Config
from shared.errors import Invalid, Problem, TryLater

# In the terminal container's home, while a terminal on the host stands in for it.
ON_HOST = "on-host"


def run(config: Config, startup: volumes.StartupSecrets, what: str) -> None:
    if what == "setup":
        startup.set_up()
    elif what == "setup-postgres":
        startup.choose_postgres()
    elif what == "health":
        _check_health(config)
    elif what == "health-nats":
        _check_nats(config)
    elif what in (*SERVICES, "nats"):
        startup.hand_over(config, what)
        command = [sys.executable, "-P", "-m", "backline", "up", "--only", what]
        if what == "terminal":
            _keep_running(config, command)
        if secrets.read(config, secrets.DATABASE_URL):
            volumes.require_postgres()
        os.execv(sys.executable, command)
    else:
        raise Invalid(f"There is no service {what!r}; use one of {', '.join(SERVICES)} or nats.")


def _check_health(config: Config) -> None:
    if (config.home / ON_HOST).exists():
        return
    connection = HTTPConnection("127.0.0.1", config.service_port, timeout=8)
    try:
        connection.request("GET", "/health")
        response = connection.getresponse()
    except OSError as error:
        raise TryLater(f"The service is not answering ({error}).") from None
    if response.status != 200:
        raise TryLater(response.read().decode())


def _check_nats(config: Config) -> None:
    try:
        with socket.create_connection(("127.0.0.1", config.nats_port), timeout=8) as server:
            greeting = server.recv(4)
    except OSError as error:
        raise TryLater(f"NATS is not answering ({error}).") from None
    if greeting != b"INFO":
        raise TryLater("NATS is not answering.")


def _keep_running(config: Config, command: list[str]) -> None:
    """Agents end with their container, so a terminal service that fails is started again inside it."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    if (config.home / ON_HOST).exists():
        print("Agents run on the host. `backline compose terminal container` brings them back here.", flush=True)
        signal.pause()
    while True:
        with subprocess.Popen(command) as service:
            try:
                service.wait()
            finally:
                service.terminate()
        time.sleep(1)


if __name__ == "__main__":
    try:
        run(Config(), volumes.StartupSecrets(Path("/run/backline")), sys.argv[1])
    except Problem as problem:
        sys.exit(f"backline: {problem}")
