"""The shell that every service runs in: a FastAPI app, the bus, a database, an outbox and settings."""

import asyncio
import hmac
import inspect
import logging
import time
from collections.abc import AsyncIterator, Coroutine, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

from fastapi import FastAPI, Response
from nats.aio.msg import Msg
from prometheus_client import CONTENT_TYPE_LATEST, Counter, generate_latest
from starlette.exceptions import HTTPException

from shared import credentials, secrets
from shared.bus import Bus
from shared.config import Config
from shared.consuming import Consuming
from shared.contracts import hub
from shared.contracts.base import VISITOR, Call, Event, Nothing
from shared.contracts.settings import CHANGED, CURRENT_SETTINGS, Settings
from shared.contracts.tokens import IDENTIFY, Digest
from shared.database import Database, Transaction
from shared.errors import Problem, TryLater
from shared.guard import Guard
from shared.http import problem_response
from shared.ids import new_id
from shared.logs import SERVICE
from shared.outbox import Outbox
from shared.storage import chosen_store, refuse_a_switch
from shared.topic import Pruner, Topic
from shared.upkeep import upkeep
from shared.visitors import VisitorGuard
from shared.waiting import Changes, cancel, wait_for

log = logging.getLogger(__name__)
CALLS = Counter("backline_calls", "Operations handled.", ["service", "operation", "status"])

PRUNE_SECONDS = 3600


class Service:
    name: ClassVar[str]
    owns_settings: ClassVar[bool] = False
    runs_alone: ClassVar[bool] = True
    """False if it keeps nothing in memory that follows its tables, so that several may share them."""

    def __init__(self, config: Config, topics: Sequence[Topic[Any]], host_id: str | None = None) -> None:
        self.config = config
        self.host_credential = credentials.of_a_host(config) if host_id else None
        self.settings = Settings.model_validate({})
        self.settings_changes = Changes()
        """Also announced when one of its secrets is stored or removed."""
        self.failed = asyncio.Event()
        self.cleanup = AsyncExitStack()
        self.bus = Bus(self.name, self.spawn, config.nats_replicas)
        migrations = Path(inspect.getfile(type(self))).with_name("migrations")
        store = chosen_store(config, self.name, migrations, local=host_id is not None, alone=self.runs_alone)
        refuse_a_switch(store)
        self.database = Database(store, on_superseded=self.failed.set)
        self.consuming = Consuming(self.database, self._apply_event)
        self.topics = topics = [upkeep(self.name), *topics]
        self.outbox = Outbox(f"{self.name}.{host_id or 'any'}", self.database, self.bus, self.spawn)
        self.app = self._create_app()
        self.neighbours = [self]
        """The services in this process. They share one set of metrics."""
        self.address = host_id or new_id()
        """Reaches this very process."""
        self._addresses = [self.address] if host_id else [self.address, "any"]
        self._settings_known = asyncio.Event()
        self._tasks: set[asyncio.Task[None]] = set()
        self._handlers = {name: handler for topic in topics for name, handler in topic.handlers.items()}
        self._event_kinds = {name: kind for topic in topics for name, (kind, _) in topic.consumers.items()}
        self._starters = [starter for topic in topics for starter in topic.starters]
        self._pruners = [pruner for topic in topics for pruner in topic.pruners]

    def _create_app(self) -> FastAPI:
        app = FastAPI(title=f"Backline {self.name}", openapi_url=None, lifespan=lambda _: self.running())
        app.add_middleware(VisitorGuard, hosted=self.host_credential is not None)  # Inside the next one.
        app.add_middleware(Guard, service=self)
        for kind in (Exception, Problem, HTTPException):
            app.add_exception_handler(kind, problem_response)

        async def health(_: object) -> Response:
            await self.check_health()
            return Response('{"status":"ok"}', media_type="application/json")

        async def metrics(_: object) -> Response:
            await asyncio.gather(*(service.measure() for service in self.neighbours))
            return Response(generate_latest(), media_type=CONTENT_TYPE_LATEST)

        app.add_route("/health", health)
        app.add_route("/metrics", metrics)
        return app

    async def measure(self) -> None:
        self.outbox.measure()
        for topic in self.topics:
            await asyncio.gather(*map(self.database.run, topic.measurers))

    async def identify(self, digest: str) -> Call:
        if self.host_credential and hmac.compare_digest(digest, secrets.digest(self.host_credential.password or "")):
            return Call(agent_id=VISITOR)  # Enough to ask this host for a visitor's token. The gateway refuses it.
        return Call(agent_id=(await self.bus.call(IDENTIFY, Digest(digest=digest))).agent_id)

    def is_busy(self) -> bool:
        """Whether a restart now would break something off. Nothing would be lost."""
        return False

    async def check_health(self) -> None:
        await self.bus.call(hub.ping(self.name), Nothing(), self.address)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        SERVICE.set(self.name)
        async with self.cleanup:
            await self.database.open()
            self.cleanup.push_async_callback(self.database.close)
            credential = self.host_credential or credentials.of_the_hub(self.config)
            await self.bus.connect(credential, on_closed=self.failed.set)
            self.cleanup.push_async_callback(self.bus.close)
            self.cleanup.push_async_callback(cancel, self._tasks)
            await self.outbox.resume()
            if not self.owns_settings:
                await self.bus.nats.subscribe(CHANGED, cb=self._on_settings)
                self.bus.after_connect.append(self._fetch_settings)
            for starter in self._starters:
                await starter(self)
            if self._event_kinds:
                await self.bus.serve_commands(self.answer)
            await self.bus.prepare()
            for address in self._addresses:
                await self.bus.serve_queries(self.answer, address)
            await self.bus.nats.flush()
            self.spawn(self._prune_forever())
            log.info("ready")
            yield

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Run in the background until it ends or the service stops."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._forget_task)
        return task

    def _forget_task(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log.error("A background task failed", exc_info=error)

    async def answer(self, name: str, body: bytes, call: Call) -> bytes:
        status = 200
        try:
            operation, handler = self._handlers[name]
            operation.authorise(call)
            reply = await handler(self, operation.request.model_validate_json(body), call)
            return str(reply.model_dump_json(by_alias=True)).encode()
        except Problem as problem:
            status = problem.status
            raise
        except Exception as error:
            status = 500
            log.exception("%s failed", name)
            raise Problem(f"The {self.name} service failed unexpectedly; its log has the cause.") from error
        finally:
            CALLS.labels(self.name, name, status).inc()

    def _apply_event(self, host_id: str | None, tx: Transaction, posted: hub.Posted) -> None:
        event = self._event_kinds[posted.kind].model_validate_json(posted.data)
        if vetted := self.vetted(tx, host_id, event) if host_id else event:
            for _, consumer in filter(None, (topic.consumers.get(posted.kind) for topic in self.topics)):
                consumer(self, tx, vetted)
        else:
            log.warning("A host's %s event was not its own to send", posted.kind, extra={"host_id": host_id})

    def vetted(self, tx: Transaction, host_id: str, event: Event) -> Event | None:
        """As much of a host's event as it has the right to say."""
        return None

    async def _prune_forever(self) -> None:
        """In small transactions, so that no delivery waits long behind one."""
        await self._settings_known.wait()  # The default might keep less than the owner has asked for.
        while True:
            change, before = self.settings_changes.next, time.time() - self.settings.retention_days * 86400
            for pruner in self._pruners:
                with suppress(TryLater):
                    while await self.database.run(partial(_prune, pruner, before)):
                        pass
            await wait_for(change, PRUNE_SECONDS)

    def use_settings(self, settings: Settings) -> None:
        self._settings_known.set()
        self.settings = settings
        self.settings_changes.announce()

    async def _on_settings(self, message: Msg) -> None:
        self.use_settings(Settings.model_validate_json(message.data))

    async def _fetch_settings(self) -> None:
        """A broadcast can be missed, so this asks until the router answers, without holding up the start."""

        async def keep_asking() -> None:
            while True:
                with suppress(TryLater):
                    return self.use_settings(await self.bus.call(CURRENT_SETTINGS, Nothing()))
                await asyncio.sleep(0.5)

        self.spawn(keep_asking())

    async def need_settings(self) -> None:
        """For work that must not be done under the defaults."""
        if not await wait_for(self._settings_known, 2):
            raise TryLater(f"The {self.name} service is still starting; try again.")


def _prune(pruner: Pruner, before: float, tx: Transaction) -> int:
    return pruner(tx, before)
