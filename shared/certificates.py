"""The hub's own certificate authority, for NATS. Every holder of the NATS token makes the same one."""

import base64
import hmac
from collections.abc import Iterable
from datetime import UTC, datetime
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from shared.errors import Invalid

# A certificate is public, and guesses at the token can be checked against it.
MIN_TOKEN = 32
_NAME = x509.Name.from_rfc4514_string("CN=Backline")


class Authority:
    def __init__(self, token: str) -> None:
        if len(token) < MIN_TOKEN:
            raise Invalid(f"BACKLINE_NATS_TOKEN is too short for TLS; use {MIN_TOKEN} random characters or more.")
        self._key = Ed25519PrivateKey.from_private_bytes(hmac.digest(token.encode(), b"authority", "sha256"))
        certificate = self._sign(_NAME, self._key, 1, x509.BasicConstraints(ca=True, path_length=0))
        self.pem = certificate.public_bytes(Encoding.PEM).decode()
        self.base64 = base64.b64encode(certificate.public_bytes(Encoding.DER)).decode()

    def issue(self, hosts: Iterable[str]) -> str:
        """A server's new key and its certificate, as one PEM text."""
        key, subject = Ed25519PrivateKey.generate(), x509.Name.from_rfc4514_string("CN=NATS")
        names = x509.SubjectAlternativeName(map(_general_name, hosts))
        certificate = self._sign(subject, key, x509.random_serial_number(), names)
        private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
        return (private + certificate.public_bytes(Encoding.PEM)).decode()

    def _sign(
        self, subject: x509.Name, key: Ed25519PrivateKey, serial: int, extension: x509.ExtensionType
    ) -> x509.Certificate:
        # It does not expire: only the hub has its key, and a host with a wrong clock must still connect.
        always = datetime(1970, 1, 1, tzinfo=UTC), datetime(9999, 12, 31, tzinfo=UTC)
        builder = x509.CertificateBuilder(_NAME, subject, key.public_key(), serial, *always)
        return builder.add_extension(extension, critical=True).sign(self._key, None)


def _general_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ip_address(host))
    except ValueError:
        return x509.DNSName(host)
