"""The four ways in which a call proves itself. A signature, when there is one, is checked instead of the token."""

import hmac
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from shared import signing
from shared.errors import SignInNeeded

WINDOW_SECONDS = 300
INDEX_SIGNATURE = "X-Index-Signature"
GITHUB_SIGNATURE = "X-Hub-Signature-256"


@dataclass(frozen=True)
class Proof:
    kind: Literal["signature", "github", "index", "token"]
    once: str | None
    """The replay key. A token has none: it says nothing of when it was sent."""
    test: bool = False


def verify(headers: Mapping[str, str], body: bytes, secret: str, token: str | None, now: float) -> Proof:
    if INDEX_SIGNATURE in headers:
        return _index(headers, body, secret, now)
    if signing.SIGNATURE in headers:
        timestamp = _needed(headers, signing.TIMESTAMP)
        _check_time(timestamp, now)
        _check_signature(headers[signing.SIGNATURE], expected := signing.signature(secret, timestamp, body))
        return Proof("signature", expected)
    if GITHUB_SIGNATURE in headers:
        _check_signature(headers[GITHUB_SIGNATURE], f"sha256={_digest(secret, body)}")
        return Proof("github", _needed(headers, "X-GitHub-Delivery"), test=headers.get("X-GitHub-Event") == "ping")
    scheme, _, given = headers.get("Authorization", "").strip().partition(" ")
    if scheme.lower() != "bearer":
        raise SignInNeeded("No credentials; sign the request, or send `Authorization: Bearer TOKEN`.")
    if not token:
        raise SignInNeeded("No token on this hook; sign the request, or make one with `backline hook token`.")
    if not _same(given, token):
        raise SignInNeeded("Wrong token; `backline hook token` shows this hook's.")
    return Proof("token", None, test=_is_index_test(headers))


def _index(headers: Mapping[str, str], body: bytes, secret: str, now: float) -> Proof:
    if _needed(headers, "X-Index-Webhook-Version") != "1":
        raise SignInNeeded("Bad signature: only version 1 of the Index protocol is known.")
    timestamp, delivery = _needed(headers, "X-Index-Timestamp"), _needed(headers, "X-Index-Delivery")
    _check_time(timestamp, now)
    test = _is_index_test(headers)
    signed = f"v1\n{timestamp}\n{delivery}\n{headers.get('X-Index-Trigger', '')}\n{int(test)}\n"
    _check_signature(headers[INDEX_SIGNATURE], _digest(secret, signed.encode("latin-1") + body))
    return Proof("index", delivery, test)


def _is_index_test(headers: Mapping[str, str]) -> bool:
    return headers.get("X-Index-Test") == "true"


def _digest(secret: str, signed: bytes) -> str:
    """GitHub and the ring use the secret's text, where our own scheme decodes it."""
    return hmac.digest(secret.encode(), signed, "sha256").hex()


def _needed(headers: Mapping[str, str], name: str) -> str:
    if value := headers.get(name, "").strip():
        return value
    raise SignInNeeded(f"Bad signature: {name} is missing; send it too.")


def _check_time(timestamp: str, now: float) -> None:
    if not (timestamp.isdecimal() and len(timestamp) < 20 and abs(int(timestamp) - now) <= WINDOW_SECONDS):
        raise SignInNeeded(
            f"Stale signature: its timestamp is not within {WINDOW_SECONDS} s of the hub's clock; "
            "send Unix seconds, and sign each try afresh."
        )


def _check_signature(given: str, expected: str) -> None:
    if not _same(given, expected):
        raise SignInNeeded("Bad signature; check the secret, and sign the body exactly as it is sent.")


def _same(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.strip().lower().encode(), expected.encode())
