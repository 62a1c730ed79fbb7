"""The `X-Backplane-*` signature, which webhooks carry on their way in and out."""

import hmac
import re

TIMESTAMP = "X-Backplane-Timestamp"
SIGNATURE = "X-Backplane-Signature"


def key_of(secret: str) -> bytes:
    """An even number of hex digits is decoded. Any other text is the key as written."""
    secret = secret.strip()
    return bytes.fromhex(secret) if re.fullmatch("(?:[0-9a-fA-F]{2})+", secret) else secret.encode()


def signature(secret: str, timestamp: str, body: bytes) -> str:
    return "sha256=" + hmac.digest(key_of(secret), f"{timestamp}.".encode() + body, "sha256").hex()
