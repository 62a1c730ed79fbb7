"""Secrets come from the environment, or else from a 0600 file under the home."""

import os
import re
from pathlib import Path

from shared.config import Config
from shared.errors import Invalid

OWNER_TOKEN = "BACKLINE_TOKEN"
NATS_TOKEN = "BACKLINE_NATS_TOKEN"
HOST_CREDENTIAL = "BACKLINE_HOST_CREDENTIAL"
DATABASE_URL = "BACKLINE_DATABASE_URL"
AGENT_PREFIX = "bla_"
# Each with the one service that holds it.
OUTSIDE_SECRETS = {
    "GITHUB_TOKEN": "sources",
    "GITHUB_APP_KEY": "sources",
    "GITHUB_WEBHOOK_SECRET": "gateway",
    "TELEGRAM_TOKEN": "sources",
    "SPEECH_API_KEY": "sources",
    "APPRISE_URLS": "notify",
    "push.webhook": "notify",
}


def write_private(path: Path, text: str, mode: int = 0o600) -> None:
    """Replace a file in one step, so that it is never half written or readable by others."""
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, mode), "wb") as file:
        file.write(os.fsencode(text))
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


def read(config: Config, name: str) -> str | None:
    if value := os.environ.get(name, "").strip():
        return value
    try:
        return (config.home / "secrets" / name).read_text().strip()
    except FileNotFoundError:
        return None


def write(config: Config, name: str, value: str) -> None:
    write_private(config.folder("secrets") / name, value)


def remove(config: Config, name: str) -> None:
    (config.home / "secrets" / name).unlink(missing_ok=True)


def outside_name(typed: str) -> str:
    for name in OUTSIDE_SECRETS:
        if re.sub(r"[-.]", "_", typed.strip().upper()) == name.upper().replace(".", "_"):
            return name
    raise Invalid(f"That is not a secret's name; use one of {', '.join(OUTSIDE_SECRETS)}.")


def read_or_create(config: Config, name: str) -> str:
    if not (value := read(config, name)):
        write(config, name, value := new_token())
    return value


def new_token(prefix: str = "bl_") -> str:
    return prefix + os.urandom(24).hex()


def digest(token: str) -> str:
    """What may be stored of a token."""
    import hashlib

    return hashlib.sha256(token.encode()).hexdigest()


def without_secrets() -> dict[str, str]:
    """This process's environment, fit to hand to a program that agents can reach."""
    return {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("BACKLINE_") and name not in OUTSIDE_SECRETS
    }
