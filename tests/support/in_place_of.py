"""A test in the place of one service of a hub that runs apart, to send and see events that have no other way in."""

import asyncio
import json
import threading
from contextlib import contextmanager

from shared.bus import Bus
from shared.contracts.hub import EventBatch, Posted, post_events
from shared.credentials import HUB, Credential
from shared.errors import TryLater
from shared.ids import new_id
from shared.waiting import cancel
from tests.support.waiting import eventually


class Stead:
    def __init__(self, name, loop):
        self._name, self._loop, self._events, self._tasks = name, loop, {}, []

    def run(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop).result(60)

    async def open(self, credential):
        self._bus = Bus(self._name, lambda work: self._tasks.append(asyncio.create_task(work)))
        await self._bus.connect(credential, lambda: None)
        await self._bus.serve_commands(self._take)
        await self._bus.prepare()

    async def close(self):
        await cancel(self._tasks)
        await self._bus.close()

    async def _take(self, name, body, call):
        self._events = self._events | {event["id"]: event for event in json.loads(body)["events"]}
        return b"{}"

    def received(self, kind):
        return [json.loads(event["data"]) for event in self._events.values() if event["kind"] == kind]

    def send(self, event):
        """Return once its consumer has committed it."""
        posted = Posted(id=new_id(), kind=type(event).__name__, data=event.model_dump_json())
        batch = EventBatch(source=f"{self._name}.test", turn=(new_id(), 0), events=[posted])

        def is_taken():
            try:
                return self.run(self._bus.call_raw(post_events(event.consumer), batch))
            except TryLater:
                return False

        eventually(is_taken, within=60)


@contextmanager
def in_place_of(hub, name):
    hub.kill(name)
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    stead, url = Stead(name, loop), f"nats://127.0.0.1:{hub.nats_port(name)}"
    try:
        stead.run(stead.open(Credential([url], HUB, hub.secret("nats", "BACKLINE_NATS_TOKEN"), None)))
        yield stead
    finally:
        stead.run(stead.close())
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
