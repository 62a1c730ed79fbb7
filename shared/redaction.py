"""Backline's own secrets, recognised in what is about to leave the hub."""

import re

from shared import secrets
from shared.config import Config

TOKENS = r"bla?_[0-9a-f]{48}|blh_[\w=-]{20,}"
_NAMES = (secrets.OWNER_TOKEN, secrets.NATS_TOKEN, secrets.HOST_CREDENTIAL, secrets.DATABASE_URL)
SHORTEST = 8  # A shorter one would be found in text that has nothing to do with it.


def secret_pattern(config: Config) -> str:
    """It matches any token that a hub issues, and each secret that this process can read."""
    values = (_value(config, name) for name in (*_NAMES, *secrets.OUTSIDE_SECRETS))
    return "|".join([TOKENS, *(re.escape(value) for value in values if len(value) >= SHORTEST)])


def _value(config: Config, name: str) -> str:
    try:
        return secrets.read(config, name) or ""
    except (OSError, ValueError):  # Its own feature reports that, and no other should fail with it.
        return ""


def holds_a_secret(config: Config, data: bytes) -> bool:
    pattern, step, overlap = re.compile(secret_pattern(config).encode()), 1 << 18, 1 << 13
    # A search keeps the interpreter's lock, so one over a whole file would stall the event loop even from a thread.
    return any(pattern.search(data, at, at + step + overlap) for at in range(0, len(data), step))
