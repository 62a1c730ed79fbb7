"""nats-server's configuration: where it listens, its TLS, and what each user may do."""

import socket
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from backline.client import Json
from backline.hub import programs
from shared import secrets
from shared.config import COMPOSE_HOST, NATS_PORT, Config
from shared.credentials import HUB, is_loopback, password_of
from shared.errors import Conflict, Invalid

if TYPE_CHECKING:
    from shared.contracts.hosts import Admissions


def with_port(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def reachable(bind: str) -> str:
    """An address by which this machine reaches a listener of its own."""
    return {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(bind, bind)


def uses_tls(config: Config) -> bool:
    return not is_loopback(config.nats_bind) or bool(config.nats_cluster)


def choose_port(config: Config, last: int | None) -> int:
    """The last one if it is free, so that services in other processes find the server again."""
    fixed = config.nats_port or ((last or NATS_PORT) if uses_tls(config) else 0)
    for port in [fixed] if fixed else [last or 0, 0]:
        family = socket.AF_INET6 if ":" in config.nats_bind else socket.AF_INET
        try:
            with socket.create_server((config.nats_bind, port), family=family) as probe:
                return int(probe.getsockname()[1])
        except OSError as error:
            cause = error.strerror
    raise Conflict(f"NATS cannot listen ({cause}); check BACKLINE_NATS_BIND, or set BACKLINE_NATS_PORT to a free port.")


def server_settings(config: Config, folder: Path, token: str, port: int) -> Json:
    syncs = {"sync_interval": "always"} if programs.version("nats-server") >= (2, 10) else {}
    settings: Json = {
        "listen": with_port(config.nats_bind, port),
        "jetstream": {"store_dir": str(folder), **syncs},
        "log_file": str(folder / "nats.log"),
        "logfile_size_limit": 5_000_000,
    }
    if not uses_tls(config):
        return settings
    from shared.certificates import Authority

    try:
        nodes = [urlsplit(f"//{node}") for node in config.nats_cluster]
        routes = {str(node.hostname): node.port for node in nodes}
    except ValueError:
        raise Invalid("BACKLINE_NATS_CLUSTER is not a list of HOST:PORT; write it like a:6222,b:6222,c:6222.") from None
    authority, key, trusted = Authority(token), folder / "server.pem", folder / "authority.pem"
    secrets.write_private(key, authority.issue(["localhost", *routes]))
    secrets.write_private(trusted, authority.pem)
    tls = {"cert_file": str(key), "key_file": str(key), "timeout": 5}
    settings |= {"tls": tls, "ping_interval": "5s", "ping_max": 2}
    if nodes:
        settings["server_name"] = config.name
        # Nodes check each other's certificates, and only a holder of the hub's token can make one.
        settings["cluster"] = {
            "name": "backline",
            "listen": with_port(config.nats_bind, config.nats_cluster_port),
            "routes": [f"nats://{node.netloc}" for node in nodes],
            "tls": tls | {"ca_file": str(trusted)},
            "no_advertise": True,
        }
    return settings


def hub_user(token: str) -> Json:
    return {"user": HUB, "password": token}


def other_users(token: str, admissions: "Admissions") -> list[Json]:
    """`shared/connection.py` has the forms of the subjects."""
    from shared.contracts import hosts, hub, memory, presence, rules, settings, tokens

    def user(name: str, serial: str, publish: list[str], subscribe: list[str]) -> Json:
        rights = {"publish": publish, "subscribe": [f"reply.{name}.>", f"body.{name}.>", "broadcast.*", *subscribe]}
        return {"user": name, "password": password_of(token, name, serial), "permissions": rights}

    def host(name: str, serial: str) -> Json:
        calls = (
            hub.post_events("router"),
            settings.CURRENT_SETTINGS,
            tokens.IDENTIFY,
            hosts.RELAY,
            presence.FETCH_REMINDER,
            rules.FETCH_GUIDANCE,
            rules.OWNER_SAID,
            memory.MEMORY_BLOCK,
        )
        publish = [operation.subject("any", name) for operation in calls]
        publish += [f"reply.{HUB}.{name}.>", f"body.{HUB}.{name}.*"]
        publish += [hub.ping("terminal").subject(name, name), f"reply.{name}.{name}.>"]  # Its own /health.
        return user(name, serial, publish, [f"query.terminal.{name}.>"])

    return [
        *(host(name, serial) for name, serial in ({COMPOSE_HOST: ""} | admissions.serials).items()),
        *(user(name, "", [hosts.JOIN.subject("any", name)], []) for name in admissions.invites),
    ]
