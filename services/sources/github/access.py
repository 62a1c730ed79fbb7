"""The hub's credentials, and the one client that uses them. Without any, GitHub is never called."""

import asyncio
from dataclasses import dataclass, field
from importlib import import_module
from typing import TYPE_CHECKING

from services.sources.context import Sources
from shared import secrets
from shared.errors import Conflict, NotFound

if TYPE_CHECKING:
    from services.sources.github.client import Client


class Gone(NotFound):
    """GitHub says that it has been deleted."""


@dataclass(frozen=True)
class Credentials:
    api_url: str
    token: str = field(default="", repr=False)
    app_id: str = ""
    app_key: str = field(default="", repr=False)


_clients: dict[Credentials, "Client"] = {}
_opening = asyncio.Lock()


def credentials_of(sources: Sources) -> Credentials | None:
    api_url, app_id = sources.settings.github_api_url, sources.settings.github_app_id
    if app_id and (key := secrets.read(sources.config, "GITHUB_APP_KEY")):
        return Credentials(api_url, app_id=app_id, app_key=key)
    token = secrets.read(sources.config, "GITHUB_TOKEN")
    return Credentials(api_url, token=token) if token else None


async def connect(sources: Sources) -> "Client":
    await sources.need_settings()  # Or an Enterprise Server's token would go to the default address.
    if not (credentials := credentials_of(sources)):
        raise Conflict(
            "The hub has no GitHub token; its owner can run `backline github login`, "
            "or `backline secrets set GITHUB_TOKEN`."
        )
    async with _opening:
        if credentials not in _clients:
            client = await asyncio.to_thread(
                lambda: import_module("services.sources.github.client").Client(credentials)
            )
            sources.cleanup.push_async_callback(client.close)
            retire_all_but(credentials)
            _clients[credentials] = client
        return _clients[credentials]


def retire_all_but(credentials: Credentials | None) -> None:
    for old in _clients.keys() - {credentials}:
        _clients.pop(old).retired.set()
