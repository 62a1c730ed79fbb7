"""The hub's own nats-server: behind a secret, with TLS if it leaves loopback, and never outliving its parent."""

import json
import os
import signal
import subprocess
import threading
from contextlib import suppress

from backline.client import Json
from backline.hub import locks, nats_config, programs
from shared import secrets
from shared.config import Config
from shared.errors import Conflict, Invalid

# The shell becomes the server. Its child waits on our pipe, which closes even if we are killed.
_TIED_TO_PARENT = 'exec 9<&0; (read _ <&9; kill $$) >/dev/null 2>&1 & exec "$@" 9<&- </dev/null'


def recorded_url(config: Config) -> str:
    try:
        return (config.home / "nats" / "url").read_text()
    except FileNotFoundError:
        raise Invalid(
            "There is no NATS server to join; run `backline up --only nats`, or set BACKLINE_NATS_URL."
        ) from None


class NatsServer:
    def __init__(self, config: Config) -> None:
        self._folder = config.folder("nats")
        self._stopping = threading.Event()
        self._starting = threading.Lock()
        if (lock := locks.try_lock(locks.store_lock(config), within=locks.STOP_SECONDS)) is None:
            raise Conflict(f"An earlier nats-server still uses {self._folder}; end that process.")
        self._lock = lock
        self.token = secrets.read_or_create(config, secrets.NATS_TOKEN)
        self._users: list[Json] = []
        last_port = None
        with suppress(OSError, ValueError):
            last_port = int((self._folder / "port").read_text())
            # Hosts get in at once, before the router can say who they are.
            hub, *others = json.loads((self._folder / "nats.conf").read_text())["authorization"]["users"]
            self._users = others if hub == nats_config.hub_user(self.token) else []
        last_bind = (self._folder / "bind").read_text() if last_port and (self._folder / "bind").exists() else None
        # A home keeps both, or a restart would cut its hosts off.
        config.nats_bind = config.nats_bind or last_bind or "127.0.0.1"
        port = nats_config.choose_port(config, last_port if last_bind == config.nats_bind else None)
        self._settings = nats_config.server_settings(config, self._folder, self.token, port)
        self._write_settings(self._users)
        address = nats_config.with_port(nats_config.reachable(config.nats_bind), port)
        self.url = f"{'tls' if nats_config.uses_tls(config) else 'nats'}://{address}"
        for name, value in {"url": self.url, "bind": config.nats_bind, "port": str(port)}.items():
            secrets.write_private(self._folder / name, value)
        self._process = self._spawn()
        threading.Thread(target=self._keep_running, daemon=True).start()

    def admit(self, users: list[Json]) -> None:
        """Besides the hub. The server drops the connections of any others."""
        if users != self._users:
            self._write_settings(users)
            self._users = users
            self._process.send_signal(signal.SIGHUP)

    def _write_settings(self, users: list[Json]) -> None:
        access = {"authorization": {"users": [nats_config.hub_user(self.token), *users], "timeout": 10}}
        text = json.dumps(self._settings | access, ensure_ascii=False, indent=1)
        secrets.write_private(self._folder / "nats.conf", text)

    def _spawn(self) -> subprocess.Popen[bytes]:
        server = [programs.find("nats-server"), "-c", str(self._folder / "nats.conf")]
        return subprocess.Popen(
            ["/bin/sh", "-c", _TIED_TO_PARENT, "sh", *server],
            stdin=subprocess.PIPE,
            pass_fds=[self._lock],
            env={},
            start_new_session=True,
        )

    def _keep_running(self) -> None:
        while True:
            self._process.wait()
            self._close_pipe()
            if self._stopping.wait(0.2):
                return
            with self._starting:
                if not self._stopping.is_set():
                    self._process = self._spawn()

    def _close_pipe(self) -> None:
        if self._process.stdin:
            self._process.stdin.close()

    def stop(self) -> None:
        with self._starting:
            self._stopping.set()
            self._close_pipe()
        try:
            self._process.wait(5)
        except subprocess.TimeoutExpired:
            self._process.kill()
        os.close(self._lock)
