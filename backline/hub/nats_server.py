"""The hub's private nats-server: on loopback, behind a secret, and never outliving its parent."""

import json
import os
import socket
import subprocess
import threading

from backline.hub import locks, programs
from shared import secrets
from shared.config import Config
from shared.errors import Conflict, Invalid

# The shell becomes the server. Its child waits on our pipe, which closes even if we are killed.
_TIED_TO_PARENT = 'exec 9<&0; (read _ <&9; kill $$) >/dev/null 2>&1 & exec "$@" 9<&- </dev/null'


def recorded_url(config: Config) -> str:
    try:
        return f"nats://127.0.0.1:{(config.home / 'nats' / 'port').read_text()}"
    except FileNotFoundError:
        raise Invalid(
            "There is no NATS server to join; run `backline up --only nats`, or set BACKLINE_NATS_URL."
        ) from None


def _free_port(config: Config) -> int:
    """The last one if it is free, so that services in other processes find the server again."""
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind(("127.0.0.1", int((config.home / "nats" / "port").read_text())))
        except (OSError, ValueError):
            probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


class NatsServer:
    def __init__(self, config: Config) -> None:
        self._folder = config.folder("nats")
        self._stopping = threading.Event()
        self._starting = threading.Lock()
        if (lock := locks.try_lock(locks.store_lock(config), within=locks.STOP_SECONDS)) is None:
            raise Conflict(f"An earlier nats-server still uses {self._folder}; end that process.")
        self._lock = lock
        port = _free_port(config)
        settings = {
            "listen": f"127.0.0.1:{port}",
            "authorization": {"token": secrets.read_or_create(config, secrets.NATS_TOKEN)},
            "jetstream": {"store_dir": str(self._folder)}
            | ({"sync_interval": "always"} if programs.version("nats-server") >= (2, 10) else {}),
            "log_file": str(self._folder / "nats.log"),
            "logfile_size_limit": 5_000_000,
        }
        secrets.write_private(self._folder / "nats.conf", json.dumps(settings, ensure_ascii=False, indent=1))
        secrets.write_private(self._folder / "port", str(port))
        self._process = self._spawn()
        threading.Thread(target=self._keep_running, daemon=True).start()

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
