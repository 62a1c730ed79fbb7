"""`backline up`. Whatever can be refused is checked first, before the slow imports and the fork."""

import gc
import os
import socket
import sys
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from backline.hub import locks, programs
from backline.hub.nats_config import reachable, with_port
from backline.hub.nats_server import NatsServer, recorded_url
from shared import logs, secrets
from shared.config import SERVICES, Config
from shared.errors import Conflict, Invalid, Problem
from shared.listening import bound

Announce = Callable[[str, str], None]
"""Told the address, and whether it is `running` or `standing by`."""


def start(config: Config, only: list[str], detach: bool, announce: Announce) -> None:
    parts = list(dict.fromkeys(part.strip().lower() for part in only))
    if unknown := set(parts) - {*SERVICES, "nats"}:
        raise Invalid(f"There is no service {unknown.pop()!r}; use one of {', '.join(SERVICES)} or nats.")
    if config.joined and set(parts) - {"terminal"}:
        raise Conflict("This machine is a host of another's hub, and runs only `terminal`; see `backline host leave`.")
    parts = ["terminal"] if config.joined else parts or [*SERVICES, *([] if config.nats_url else ["nats"])]
    for program, part in (("tmux", "terminal"), ("perl", "terminal"), ("nats-server", "nats")):
        if part in parts:
            programs.find(program)
    try:
        held = [locks.claim(config, part) for part in parts]
    except OSError as error:
        raise Invalid(
            f"{config.home} cannot be used ({error.strerror}); set BACKLINE_HOME to another folder."
        ) from None
    if "nats" not in parts and not secrets.read(config, secrets.HOST_CREDENTIAL):
        config.nats_url = config.nats_url or recorded_url(config)
    listener = _listen(config, config.port if "gateway" in parts or config.joined else config.service_port)
    name = "-".join(parts) if only else "hub"
    logs.configure(config.folder("logs") / f"{name}.log", to_stderr=not detach)
    again = [*(f"--only={part}" for part in parts if only), *["--detach"] * detach]
    if not detach:
        _run(config, parts, listener, announce, again)
        return

    news, tell_parent = os.pipe()
    if os.fork():
        os.close(tell_parent)
        said = os.read(news, 4096).decode()
        if not said.startswith("http"):
            raise Problem(said or f"The hub stopped while starting; see {config.home / 'logs'}.")
        announce(*said.split(" ", 1))
        return
    _leave_the_terminal(config.folder("logs") / f"{name}.out")
    for descriptor in held:
        locks.sign(descriptor)
    with os.fdopen(tell_parent, "wb", buffering=0) as parent:

        def report(*words: str) -> None:
            if not parent.closed:
                parent.write(" ".join(words).encode())
                parent.close()

        try:
            _run(config, parts, listener, report, again)
        except Problem as problem:
            report(str(problem))
            raise


def _listen(config: Config, port: int) -> socket.socket:
    return bound(config.bind, port, "BACKLINE_PORT" if port == config.port else "BACKLINE_SERVICE_PORT")


def _leave_the_terminal(output: Path) -> None:
    os.setsid()
    os.chdir("/")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(os.open(output, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), 1)
    os.dup2(1, 2)


def _run(config: Config, parts: list[str], listener: socket.socket, announce: Announce, again: list[str]) -> None:
    """`again` has the options that start the same parts."""
    url = f"http://{with_port(reachable(config.bind), listener.getsockname()[1])}"
    with ExitStack() as cleanup:
        if server := NatsServer(config) if "nats" in parts else None:
            cleanup.callback(server.stop)
            # In a cluster, the services beside a node may know the other nodes too.
            config.nats_url = (config.nats_url if config.nats_cluster else None) or server.url
        for part in [*parts, *["gateway"] * config.joined]:
            secrets.write_private(config.folder("run") / f"{part}.url", url)

        gc.disable()  # Imports make no garbage, and looking for it lengthens them by a tenth.
        from backline.hub.serve import serve

        def ready(state: str) -> None:
            gc.freeze()
            gc.enable()
            announce(url, state)
            sys.stdout.flush()

        upgraded = serve(config, [part for part in parts if part != "nats"], server, listener, ready)
    if upgraded:
        command = [sys.executable, "-P", "-m", "backline", "up", *again]
        os.execve(sys.executable, command, os.environ | {"BACKLINE_HOME": str(config.home)})
