"""What every service answers, whatever its job."""

import asyncio
import base64
import os
import tempfile
from typing import IO, TYPE_CHECKING

from shared import secrets
from shared.contracts import hub
from shared.contracts.base import Call, Nothing, Page
from shared.contracts.secrets import SecretView, SetSecret, held_secrets, store_secret
from shared.errors import Conflict, NotFound
from shared.ids import new_id
from shared.topic import Topic

if TYPE_CHECKING:
    from shared.service import Service

CHUNK_BYTES = 600_000
COPY_KEPT_SECONDS = 1800


def upkeep(name: str) -> Topic["Service"]:
    topic = Topic["Service"]()
    copies: dict[str, IO[bytes]] = {}

    @topic.handles(hub.ping(name))
    async def ping(service: "Service", request: Nothing, call: Call) -> Nothing:
        await service.need_settings()
        return Nothing()

    @topic.handles(hub.post_events(name))
    async def take_events(service: "Service", request: hub.EventBatch, call: Call) -> Nothing:
        await service.consuming.take(request, call.host_id)
        return Nothing()

    @topic.handles(hub.checks(name))
    async def checks(service: "Service", request: hub.Examine, call: Call) -> Page[hub.Check]:
        if request.retry:
            await service.consuming.retry()
        found = await service.consuming.checks(name)
        for each in service.topics:
            for examine in each.examiners:
                found += await examine(service)
        return Page(items=found)

    @topic.handles(hub.read_copy(name))
    async def read_copy(service: "Service", request: hub.ReadCopy, call: Call) -> hub.CopyChunk:
        if not (copy_id := request.id):
            copies[copy_id := f"{service.address}-{new_id()}"] = await asyncio.to_thread(_copy, service)
            asyncio.get_running_loop().call_later(COPY_KEPT_SECONDS, copies.pop, copy_id, None)
        if not (file := copies.get(copy_id)):
            raise NotFound(f"The {name} service no longer has that copy; run `backline backup` again.")
        file.seek(request.offset)
        data = file.read(CHUNK_BYTES)
        if not data:
            copies.pop(copy_id).close()
        return hub.CopyChunk(id=copy_id, data=base64.b64encode(data).decode())

    @topic.handles(store_secret(name))
    async def store(service: "Service", request: SetSecret, call: Call) -> SecretView:
        secret = secrets.outside_name(request.name)
        if os.environ.get(secret, "").strip():
            raise Conflict(f"{secret} is in the hub's environment, which wins; change it there, and restart the hub.")
        if request.value is None:
            secrets.remove(service.config, secret)
        else:
            await asyncio.to_thread(secrets.write, service.config, secret, request.value)
        service.settings_changes.announce()
        return SecretView(name=secret, set=request.value is not None)

    @topic.handles(held_secrets(name))
    async def held(service: "Service", request: Nothing, call: Call) -> Page[SecretView]:
        own = [secret for secret, holder in secrets.OUTSIDE_SECRETS.items() if holder == name]
        return Page(items=[SecretView(name=each, set=bool(secrets.read(service.config, each))) for each in own])

    return topic


def _copy(service: "Service") -> IO[bytes]:
    """Open, and already unlinked, so that nothing is left behind."""
    store = service.database.store
    with tempfile.TemporaryDirectory(dir=store.folder) as folder:
        store.copy_to(path := store.folder / folder / "copy")
        return path.open("rb")
