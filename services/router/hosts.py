"""Questions for a host's terminal."""

from sqlmodel import col, select

from services.router.context import Router
from services.router.tables import Host
from shared.contracts.base import Nothing
from shared.contracts.terminal import DISCOVER, LIST_RUNTIMES, Discover, Project
from shared.errors import Invalid, TryLater
from shared.waiting import wait_for


async def default_host(router: Router) -> str:
    await wait_for(router.host_known, 5)
    if host := await router.database.run(lambda tx: tx.first(select(Host).order_by(col(Host.started_at).desc()))):
        return host.id
    raise TryLater("No terminal service has joined the hub; start one with `backline up --only terminal`.")


async def discover(router: Router, host_id: str, folder: str) -> Project:
    return await router.bus.call(DISCOVER, Discover(dir=folder), host_id)


async def check_runtime(router: Router, host_id: str, runtime: str) -> str:
    names = (await router.bus.call(LIST_RUNTIMES, Nothing(), host_id)).names
    if runtime not in names:
        raise Invalid(f"There is no runtime {runtime!r}; use one of {', '.join(names)}.")
    return runtime
