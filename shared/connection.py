"""One connection to NATS, with requests and their replies.

NATS lets a host use only subjects that carry its own id, so a subject proves who sent a message:

    query|command . SERVICE . ADDRESS . SENDER . OPERATION
    reply . ASKER . ADDRESS . INBOX . ID
    body . OWNER . READER . INBOX

An address is a host's id, a process's own, or `any`. Every part of the hub itself sends as `hub`.
"""

import asyncio
import base64
import logging
import ssl
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import nats.errors
from nats.aio.client import NO_RESPONDERS_STATUS, Client
from nats.aio.msg import Msg

from shared.credentials import HUB, Credential, needs_tls
from shared.errors import SignInNeeded, TryLater
from shared.ids import new_id
from shared.waiting import cancel

log = logging.getLogger(__name__)

# NATS allows 1 MiB with headers, and closes the connection for good past it.
INLINE_BYTES = 900_000
BODY_KEPT_SECONDS = 30
PIECE_SECONDS = 10
# Across a network, a link can die with no word to either end.
PING_SECONDS = 5
REFUSED_PAUSE_SECONDS = 2

REFUSED = (
    "The hub does not know this host's credential: it was revoked, or the invite has been used. "
    "Get a new one with `backline host add NAME` on the hub, and run `backline host join` here."
)

Headers = dict[str, str]


@dataclass
class _Request:
    subject: str
    body: bytes
    headers: Headers
    reply: asyncio.Future[Msg]


class Connection:
    def __init__(self, name: str, on_reconnect: Callable[[], object]) -> None:
        self.nats = Client()
        self.user = HUB
        self._name = name
        self._on_reconnect = on_reconnect
        self._inbox = new_id()
        self._requests: dict[str, _Request] = {}
        self._bodies: dict[str, bytes] = {}
        self._last_error = ""
        self._was_refused = False

    async def open(self, credential: Credential, on_closed: Callable[[], None], patience: float | None) -> None:
        async def closed() -> None:
            on_closed()

        async def reconnected() -> None:
            self._last_error = ""
            for request in self._requests.values():
                if not request.reply.done():  # It or its answer may have gone with the connection.
                    request.reply.set_exception(nats.errors.ConnectionReconnectingError())
            self._on_reconnect()

        self.user = credential.user
        connecting = asyncio.create_task(
            self.nats.connect(
                credential.urls,
                name=self._name,
                max_reconnect_attempts=-1,
                reconnect_time_wait=0.2,  # type: ignore[arg-type]  # Declared as int; it is slept.
                error_cb=self.note_error,
                reconnected_cb=reconnected,
                closed_cb=closed,
                **_options(credential),
            )
        )
        try:
            await asyncio.wait([connecting], timeout=patience)
        finally:
            await cancel([connecting])
        if connecting.cancelled() or connecting.exception():
            raise self._refusal(self._last_error or "no answer")
        await self.nats.subscribe(f"reply.{self.user}.*.{self._inbox}.*", cb=self._on_reply)
        await self.nats.subscribe(f"body.{self.user}.*.{self._inbox}", cb=self._send_piece)

    def _refusal(self, cause: str) -> TryLater | SignInNeeded:
        if self.user == HUB:
            fix = "Check that it runs, and BACKLINE_NATS_URL (tls:// if it listens beyond loopback) and its token."
        elif self._was_refused:
            return SignInNeeded(REFUSED)
        else:
            fix = "Check that the hub runs, and that this machine can reach its NATS port."
        return TryLater(f"NATS did not let {self._name} in ({cause}). {fix}")

    async def close(self) -> None:
        """Nothing that goes wrong here matters. On a lost connection, nats-py may even raise CancelledError."""
        closing = asyncio.create_task(self.nats.close())
        await asyncio.wait([closing], timeout=2)
        await cancel([closing])
        await asyncio.gather(closing, return_exceptions=True)

    async def request(self, subject: str, address: str, body: bytes, headers: Headers, seconds: float) -> Msg:
        # In a header too, since a stream puts its own subject in place of ours.
        headers["Reply"] = reply_to = f"reply.{self.user}.{address}.{self._inbox}.{new_id()}"
        request = _Request(subject, self._pack(body, headers), headers, asyncio.get_running_loop().create_future())
        self._requests[reply_to] = request
        try:
            async with asyncio.timeout(seconds):
                await self._publish(request)
                reply = await request.reply
        finally:
            del self._requests[reply_to]
        if (reply.headers or {}).get("Status") == NO_RESPONDERS_STATUS:
            raise nats.errors.NoRespondersError
        return reply

    async def repeat_requests(self, prefix: str) -> None:
        """Send again what is still unanswered under these subjects."""
        for request in list(self._requests.values()):
            if request.subject.startswith(prefix) and not request.reply.done():
                await self._publish(request)

    async def _publish(self, request: _Request) -> None:
        await self.nats.publish(request.subject, request.body, request.headers["Reply"], request.headers)

    async def _on_reply(self, message: Msg) -> None:
        if (request := self._requests.get(message.subject)) and not request.reply.done():
            request.reply.set_result(message)

    async def respond(self, message: Msg, sender: str, body: bytes, headers: Headers) -> None:
        """Only to the sender: a host could otherwise have the hub publish wherever it chose."""
        reply_to = (message.headers or {}).get("Reply", "")
        if _is_subject(reply_to) and reply_to.startswith(f"reply.{sender}."):
            await self.nats.publish(reply_to, self._pack(body, headers), headers=headers or None)

    def _pack(self, body: bytes, headers: Headers) -> bytes:
        """A large body stays here, to be fetched. JetStream's object store cannot be opened safely to a host."""
        if len(body) <= INLINE_BYTES:
            return body
        self._bodies[name := new_id()] = body
        asyncio.get_running_loop().call_later(BODY_KEPT_SECONDS, self._bodies.pop, name, None)
        headers["Body"] = f"{self.user}.{self._inbox}.{name}.{len(body)}"
        return b""

    async def body_of(self, message: Msg) -> bytes:
        if not _is_subject(reference := (message.headers or {}).get("Body", "")):
            return message.data
        (owner, inbox, name, size), body = reference.split("."), bytearray()
        while len(body) < int(size):
            wanted = {"Name": name, "From": str(len(body))}
            piece = await self.request(f"body.{owner}.{self.user}.{inbox}", owner, b"", wanted, PIECE_SECONDS)
            if not piece.data:
                raise nats.errors.NoRespondersError
            body += piece.data
        return bytes(body)

    async def _send_piece(self, message: Msg) -> None:
        name, start = (message.headers or {})["Name"], int((message.headers or {})["From"])
        body, end = self._bodies.get(name, b""), start + INLINE_BYTES
        if end >= len(body):
            self._bodies.pop(name, None)
        await self.respond(message, message.subject.split(".")[2], body[start:end], {})

    async def note_error(self, error: Exception) -> None:
        text = str(error) or type(error).__name__
        refused = self.user != HUB and "authorization" in text.lower()
        self._was_refused |= refused
        if text != self._last_error:
            log.warning("NATS: %s", REFUSED if refused else text)
        elif refused and self.nats.is_reconnecting:
            await asyncio.sleep(REFUSED_PAUSE_SECONDS)  # It keeps trying, as NATS may only have lost its list.
        self._last_error = text


def _is_subject(text: str) -> bool:
    """nats-py writes a subject into its protocol as it is, and NATS drops a client for a long one."""
    return len(text) < 200 and text.isascii() and text.replace(".", "").isalnum()


def _options(credential: Credential) -> dict[str, Any]:
    options: dict[str, Any] = {"user": credential.user, "password": credential.password} if credential.password else {}
    if credential.authority:
        # That authority signs for this hub alone, so whatever name reaches the hub will do.
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname = False
        context.load_verify_locations(cadata=base64.b64decode(credential.authority))
    elif needs_tls(credential.urls):
        context = ssl.create_default_context()
    else:
        return options
    return options | {"tls": context, "ping_interval": PING_SECONDS}
