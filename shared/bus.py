"""Operations over NATS: queries by request and reply, commands on one ordered stream per service."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any

import nats.errors
from nats.aio.msg import Msg
from nats.js.api import ConsumerConfig, RetentionPolicy, StorageType, StreamConfig

from shared.connection import Connection
from shared.contracts.base import Call, Operation, ReplyT, RequestT
from shared.credentials import HUB, Credential
from shared.errors import Problem, TryLater
from shared.ids import new_id

# A sender waits this long for the consumer's commit. The stream drops a command at the same age, so
# one that was answered with 503 does not take effect much later.
COMMAND_SECONDS = 4
CONSUMING = "broadcast.consuming"

Answer = Callable[[str, bytes, Call], Awaitable[bytes]]
Spawn = Callable[[Coroutine[Any, Any, None]], object]
FROM_A_SERVICE = Call()


class Bus:
    def __init__(self, service: str, spawn: Spawn, replicas: int = 1) -> None:
        self.service = service
        self._connection = Connection(service, on_reconnect=lambda: spawn(self.prepare()))
        self.nats = self._connection.nats
        self.close = self._connection.close
        self.after_connect: list[Callable[[], Awaitable[None]]] = []
        self._spawn = spawn
        self._replicas = replicas

    async def connect(self, credential: Credential, on_closed: Callable[[], None], patience: float | None = 30) -> None:
        await self._connection.open(credential, on_closed, patience)
        await self.nats.subscribe(CONSUMING, cb=self._on_new_consumer)

    async def _on_new_consumer(self, message: Msg) -> None:
        """What went to the process before it would otherwise wait out its time."""
        await self._connection.repeat_requests(f"command.{message.data.decode()}.")

    async def prepare(self) -> None:
        """Run after every connect, because the server may have come back without its store."""
        for step in self.after_connect:
            while True:
                try:
                    await step()
                    break
                except (nats.errors.Error, TimeoutError) as error:
                    await self._connection.note_error(error)
                    await asyncio.sleep(0.5)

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
        if not self.nats.is_connected:
            raise TryLater("The hub has lost its NATS server and is reconnecting; try again shortly.")
        address, body = host or "any", request.model_dump_json().encode()
        headers = {"Call": call.id or new_id(), **({"Agent": call.agent_id} if call.agent_id else {})}
        subject = operation.subject(address, self._connection.user)
        # A stream does not acknowledge: only the consumer's commit counts. With no stream, NATS says so.
        seconds = COMMAND_SECONDS if operation.durable else operation.timeout
        try:
            reply = await self._connection.request(subject, address, body, headers, seconds)
            if status := (reply.headers or {}).get("Problem"):
                raise Problem.with_status(int(status), reply.data.decode())
            return await self._connection.body_of(reply)
        except (nats.errors.Error, TimeoutError) as error:
            raise TryLater(
                f"The {operation.service} service is not answering; try again, or run `backline doctor`."
            ) from error

    async def serve_queries(self, answer: Answer, address: str) -> None:
        async def receive(message: Msg) -> None:
            self._spawn(self._handle(answer, message))

        # One address is one process. In a queue, its dead connection would get a share of the queries.
        queue = self.service if address == "any" else ""
        await self.nats.subscribe(f"query.{self.service}.{address}.*.*", queue=queue, cb=receive)

    async def serve_commands(self, answer: Answer) -> None:
        """Handlers start in the stream's order, and then run side by side to share a commit."""
        deliver_to, jetstream = f"deliver.{self.service}", self.nats.jetstream(timeout=COMMAND_SECONDS)

        async def handle(message: Msg, body: bytes | None) -> None:
            await self._handle(answer, message, body)
            with suppress(nats.errors.Error):
                await message.ack()

        async def receive(message: Msg) -> None:
            # A host has one command out at a time, so nobody need wait while its body is fetched.
            self._spawn(handle(message, await self._connection.body_of(message) if _sender(message) == HUB else None))

        async def declare() -> None:
            await jetstream.add_stream(
                StreamConfig(
                    name=self.service,
                    subjects=[f"command.{self.service}.>"],
                    retention=RetentionPolicy.WORK_QUEUE,
                    # Senders keep what they send until it is committed, so a stream needs no disk. After a
                    # write to a full one, nats-server does not carry on once there is room, even in a cluster.
                    storage=StorageType.MEMORY,
                    no_ack=True,
                    max_age=COMMAND_SECONDS,
                    duplicate_window=COMMAND_SECONDS,
                    num_replicas=self._replicas,
                )
            )
            await jetstream.add_consumer(
                self.service,
                ConsumerConfig(
                    durable_name=self.service,
                    deliver_subject=deliver_to,
                    deliver_group=self.service,
                    max_ack_pending=-1,
                ),
            )
            await self.nats.publish(CONSUMING, self.service.encode())

        await self.nats.subscribe(deliver_to, queue=self.service, cb=receive)
        self.after_connect.insert(0, declare)

    async def _handle(self, answer: Answer, message: Msg, body: bytes | None = None) -> None:
        sent, sender = message.headers or {}, _sender(message)
        call = Call(sent.get("Call", ""), sent.get("Agent")) if sender == HUB else Call(new_id(), host_id=sender)
        headers: dict[str, str] = {}
        with suppress(nats.errors.Error, TimeoutError):  # The sender times out, and still has what it sent.
            body = body or await self._connection.body_of(message)
            try:
                reply = await answer(message.subject.rpartition(".")[2], body, call)
            except Problem as problem:
                reply, headers = str(problem).encode(), {"Problem": str(problem.status)}
            await self._connection.respond(message, sender, reply, headers)


def _sender(message: Msg) -> str:
    return message.subject.split(".")[3]
