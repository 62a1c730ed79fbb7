"""NATS: queries by request and reply, commands on one ordered stream per service."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any

import nats.errors
from nats.aio.client import NO_RESPONDERS_STATUS, Client
from nats.aio.msg import Msg
from nats.js.api import ConsumerConfig, RetentionPolicy, StorageType, StreamConfig

from shared.contracts.base import AnyOperation, Call, Operation, ReplyT, RequestT
from shared.errors import Problem, TryLater
from shared.ids import new_id

log = logging.getLogger(__name__)

# A sender waits this long for the consumer's commit. The stream drops a command at the same age, so
# one that was answered with 503 does not take effect much later.
COMMAND_SECONDS = 4
# NATS allows 1 MiB with headers, and closes the connection for good past it.
INLINE_BYTES = 900_000
BODIES = "bodies"

Answer = Callable[[str, bytes, Call], Awaitable[bytes]]
Spawn = Callable[[Coroutine[Any, Any, None]], object]
FROM_A_SERVICE = Call()


class Bus:
    def __init__(self, service: str, spawn: Spawn, replicas: int) -> None:
        self.service = service
        self.nats = Client()
        self.after_connect: list[Callable[[], Awaitable[None]]] = []
        self._jetstream = self.nats.jetstream(timeout=COMMAND_SECONDS)
        self._spawn = spawn
        self._replicas = replicas
        # Senders keep what they send until it is committed, so a stream needs no disk. After a write to a
        # full one, a lone nats-server does not carry on once there is room.
        self._storage = StorageType.MEMORY if replicas == 1 else StorageType.FILE
        self._inbox = f"reply.{service}.{new_id()}"
        self._replies: dict[str, asyncio.Future[Msg]] = {}
        self._last_error = ""

    async def connect(self, url: str, token: str | None, on_closed: Callable[[], None]) -> None:
        async def closed() -> None:
            on_closed()

        async def reconnected() -> None:
            self._last_error = ""
            for waiting in self._replies.values():
                if not waiting.done():  # Its command or its answer may have gone with the connection.
                    waiting.set_exception(nats.errors.ConnectionReconnectingError())
            self._spawn(self.prepare())

        try:
            async with asyncio.timeout(30):
                await self.nats.connect(
                    url.replace(",", " ").split(),
                    token=token,
                    name=self.service,
                    max_reconnect_attempts=-1,
                    reconnect_time_wait=0.2,  # type: ignore[arg-type]  # Declared as int; it is slept.
                    error_cb=self._on_error,
                    reconnected_cb=reconnected,
                    closed_cb=closed,
                )
        except (TimeoutError, nats.errors.Error) as error:
            raise TryLater(
                f"NATS did not let {self.service} in ({self._last_error or error}). "
                "Check that it runs, and BACKLINE_NATS_URL and BACKLINE_NATS_TOKEN."
            ) from None
        await self.nats.subscribe(f"{self._inbox}.*", cb=self._on_reply)

    async def prepare(self) -> None:
        """Run after every connect, because the server may have come back without its store."""
        for step in self.after_connect:
            while True:
                try:
                    await step()
                    break
                except (nats.errors.Error, TimeoutError) as error:
                    await self._on_error(error)
                    await asyncio.sleep(0.5)

    async def close(self) -> None:
        # nats-py flushes to a connection that has just been lost, and uvloop answers with RuntimeError.
        with suppress(nats.errors.Error, OSError, TimeoutError, RuntimeError):
            await asyncio.wait_for(self.nats.close(), 2)

    async def call(self, operation: Operation[RequestT, ReplyT], request: RequestT, host: str | None = None) -> ReplyT:
        return operation.reply.model_validate_json(await self.call_raw(operation, request, host=host))

    async def call_raw(
        self,
        operation: Operation[RequestT, ReplyT],
        request: RequestT,
        call: Call = FROM_A_SERVICE,
        host: str | None = None,
    ) -> bytes:
        """The reply as JSON. Raises the handler's problem, or TryLater when there is no answer."""
        headers = {"Call": call.id or new_id(), **({"Agent": call.agent_id} if call.agent_id else {})}
        try:
            if not self.nats.is_connected:
                raise TryLater("The hub has lost its NATS server and is reconnecting; try again shortly.")
            body = await self._pack(request.model_dump_json().encode(), headers)
            if operation.durable:
                reply = await self._command(operation, body, headers)
            else:
                reply = await self.nats.request(operation.subject(host), body, operation.timeout, headers=headers)
            if status := (reply.headers or {}).get("Problem"):
                raise Problem.with_status(int(status), reply.data.decode())
            return await self._unpack(reply)
        except (nats.errors.Error, TimeoutError) as error:
            raise TryLater(
                f"The {operation.service} service is not answering; try again, or run `backline doctor`."
            ) from error

    async def _command(self, operation: AnyOperation, body: bytes, headers: dict[str, str]) -> Msg:
        headers["Reply"] = subject = f"{self._inbox}.{new_id()}"
        committed: asyncio.Future[Msg] = asyncio.get_running_loop().create_future()
        self._replies[subject] = committed
        try:
            async with asyncio.timeout(COMMAND_SECONDS):
                # The stream does not acknowledge: only the consumer's commit counts. With no stream, NATS says so.
                await self.nats.publish(operation.subject(), body, reply=subject, headers=headers)
                reply = await committed
                if (reply.headers or {}).get("Status") == NO_RESPONDERS_STATUS:
                    raise nats.errors.NoRespondersError
                return reply
        finally:
            del self._replies[subject]

    async def _on_reply(self, message: Msg) -> None:
        if (waiting := self._replies.get(message.subject)) and not waiting.done():
            waiting.set_result(message)

    async def serve_queries(self, answer: Answer, host: str = "any") -> None:
        async def handle(message: Msg) -> None:
            with suppress(nats.errors.Error, TimeoutError):  # The caller times out and says so.
                await self._respond(answer, message, await self._unpack(message), message.reply)

        async def receive(message: Msg) -> None:
            self._spawn(handle(message))

        await self.nats.subscribe(f"query.{self.service}.{host}.*", queue=self.service, cb=receive)

    async def serve_commands(self, answer: Answer) -> None:
        """Handlers start in the stream's order, and then run side by side to share a commit."""
        deliver_to = f"deliver.{self.service}"

        async def handle(message: Msg, body: bytes) -> None:
            with suppress(nats.errors.Error, TimeoutError):  # The sender still has it, and sends again.
                await self._respond(answer, message, body, (message.headers or {})["Reply"])
                await message.ack()

        async def receive(message: Msg) -> None:
            self._spawn(handle(message, await self._unpack(message)))

        async def declare() -> None:
            await self._jetstream.add_stream(
                StreamConfig(
                    name=self.service,
                    subjects=[f"command.{self.service}.>"],
                    retention=RetentionPolicy.WORK_QUEUE,
                    storage=self._storage,
                    no_ack=True,
                    max_age=COMMAND_SECONDS,
                    duplicate_window=COMMAND_SECONDS,
                    num_replicas=self._replicas,
                )
            )
            await self._jetstream.add_consumer(
                self.service,
                ConsumerConfig(
                    durable_name=self.service,
                    deliver_subject=deliver_to,
                    deliver_group=self.service,
                    max_ack_pending=-1,
                ),
            )

        await self.nats.subscribe(deliver_to, queue=self.service, cb=receive)
        self.after_connect.insert(0, declare)

    async def _respond(self, answer: Answer, message: Msg, body: bytes, reply_to: str) -> None:
        sent = message.headers or {}
        headers: dict[str, str] = {}
        try:
            call = Call(sent.get("Call", ""), sent.get("Agent"))
            reply = await self._pack(await answer(message.subject.rpartition(".")[2], body, call), headers)
        except Problem as problem:
            reply, headers = str(problem).encode(), {"Problem": str(problem.status)}
        await self.nats.publish(reply_to, reply, headers=headers or None)

    async def _pack(self, body: bytes, headers: dict[str, str]) -> bytes:
        if len(body) <= INLINE_BYTES:
            return body
        store = await self._jetstream.create_object_store(
            BODIES, ttl=120, storage=self._storage, replicas=self._replicas
        )
        await store.put(headers.setdefault("Body", new_id()), body)
        return b""

    async def _unpack(self, message: Msg) -> bytes:
        if not (name := (message.headers or {}).get("Body")):
            return message.data
        store = await self._jetstream.object_store(BODIES)
        async with asyncio.timeout(COMMAND_SECONDS):
            return (await store.get(name)).data or b""

    async def _on_error(self, error: Exception) -> None:
        if (text := str(error) or type(error).__name__) != self._last_error:
            self._last_error = text
            log.warning("NATS: %s", text)
