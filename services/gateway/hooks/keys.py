"""A hook's secret and token follow from the owner's token, which every gateway has and no database does."""

import hmac
from functools import cache

from services.gateway.context import Gateway
from services.gateway.hooks.tables import Hook
from shared import secrets
from shared.errors import Conflict

MAKE_AGAIN = "Revoke it, and make another with `backline hook create`."


@cache
def _root(gateway: Gateway) -> bytes:
    return secrets.read_or_create(gateway.config, secrets.OWNER_TOKEN).encode()


def derived(gateway: Gateway, purpose: str, serial: str) -> str:
    return hmac.digest(_root(gateway), f"hook {purpose} {serial}".encode(), "sha256").hex()


def is_stale(gateway: Gateway, hook: Hook) -> bool:
    return hook.made_with != derived(gateway, "check", hook.serial)


def of(gateway: Gateway, hook: Hook) -> tuple[str, str | None]:
    """Its secret, and its token if it has one."""
    if is_stale(gateway, hook):
        raise Conflict(f"This hook's secret ended when the owner's token changed. {MAKE_AGAIN}")
    token = derived(gateway, "token", hook.token_serial)[:32] if hook.token_serial else None
    return derived(gateway, "secret", hook.serial), token
