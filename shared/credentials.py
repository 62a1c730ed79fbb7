"""How a process signs in to NATS: as the hub, or as one host.

A host's password and the TLS authority both follow from the hub's NATS token, so there is one secret to share
among the hub's own machines, and none in a database.
"""

import base64
import hmac
import json
from contextlib import suppress
from dataclasses import astuple, dataclass
from ipaddress import ip_address
from urllib.parse import urlsplit

from shared import secrets
from shared.config import Config
from shared.errors import Invalid

HUB = "hub"
_PREFIX = "blh_"


@dataclass(frozen=True)
class Credential:
    urls: list[str]
    user: str
    password: str | None
    authority: str | None
    """The one certificate to trust, as base64. With it, the connection is TLS or nothing."""

    def encode(self) -> str:
        return _PREFIX + base64.urlsafe_b64encode(json.dumps(astuple(self)).encode()).decode()

    @staticmethod
    def decode(text: str) -> "Credential":
        with suppress(ValueError, TypeError):
            # Decoding skips what a paste may have added: line ends, spaces and quotes.
            return Credential(*json.loads(base64.urlsafe_b64decode(text.partition(_PREFIX)[2])))
        raise Invalid(f"That is not a whole invite; copy all that `backline host add` printed, from `{_PREFIX}` on.")


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host == "localhost"


def needs_tls(urls: list[str]) -> bool:
    addresses = [urlsplit(url if "://" in url else f"//{url}") for url in urls]
    return any(each.scheme == "tls" or not is_loopback(each.hostname or "") for each in addresses)


def password_of(token: str, user: str, serial: str = "") -> str:
    return "bl_" + hmac.digest(token.encode(), f"{user} {serial}".encode(), "sha256")[:24].hex()


def of_a_host(config: Config) -> Credential | None:
    text = secrets.read(config, secrets.HOST_CREDENTIAL)
    return Credential.decode(text) if text else None


def of_the_hub(config: Config) -> Credential:
    """Without a token, it is someone else's server: the URL signs in, and the system's authorities count."""
    urls, token = (config.nats_url or "").replace(",", " ").split(), secrets.read(config, secrets.NATS_TOKEN)
    if not token or not needs_tls(urls):
        return Credential(urls, HUB, token, None)
    from shared.certificates import Authority

    return Credential(urls, HUB, token, Authority(token).base64)
