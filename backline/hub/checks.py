"""`backline doctor`: this machine first, then whatever the running hub reports."""

import shutil

from backline import client
from backline.client import Json
from backline.hub import programs
from shared import secrets
from shared.config import Config
from shared.errors import Problem

MIN_FREE_BYTES = 200_000_000


def _check(name: str, detail: str, fix: str | None = None) -> Json:
    return {"name": name, "ok": fix is None, "detail": detail, "fix": fix}


def run_checks(config: Config, retry: bool) -> list[Json]:
    checks = []
    # Under Compose, the images bring them.
    needed = () if config.under_compose else programs.NEEDED
    for name in (each for each in needed if each != "nats-server" or not config.joined):
        try:
            checks.append(_check(name, ".".join(map(str, programs.version(name)))))
        except Problem as problem:
            checks.append(_check(name, "not usable", str(problem)))
    if config.home.is_dir() and not config.agent:
        checks += _home_checks(config)
    try:
        if config.joined and not secrets.read(config, secrets.OWNER_TOKEN):
            client.call("GET", "/health")
            return [*checks, _check(f"host {config.name}", "connected to its hub")]
        reported = (client.call("POST", "/api/doctor/retry") if retry else client.call("GET", "/api/doctor"))["items"]
    except Problem as problem:
        return [*checks, _check("hub", "not answering", str(problem))]
    return [*checks, _check("hub", config.url), *reported]


def _home_checks(config: Config) -> list[Json]:
    private = [path for path in (config.home / "secrets", *config.home.glob("secrets/*")) if path.exists()]
    exposed = [path for path in private if path.stat().st_mode & 0o077]
    free = shutil.disk_usage(config.home).free
    return [
        _check("secrets", "open to other users", f"Run `chmod -R go= {config.home / 'secrets'}`.")
        if exposed
        else _check("secrets", "private"),
        _check(
            "disk",
            f"{free / 1e9:.1f} GB free in {config.home}",
            "Free some space: a full disk refuses new messages." if free < MIN_FREE_BYTES else None,
        ),
    ]
