"""The hosts, and questions for their terminals."""

import asyncio
from collections import Counter

from sqlmodel import col, select

from services.router.context import Router
from services.router.tables import Agent, Host
from shared.contracts import hub
from shared.contracts.base import Call, Nothing, Page
from shared.contracts.hosts import LIST_HOSTS, HostView
from shared.contracts.terminal import DISCOVER, LIST_RUNTIMES, Discover, Project
from shared.errors import Invalid, NotFound, TryLater
from shared.topic import Topic
from shared.waiting import wait_for

topic = Topic[Router]()

_LATEST_FIRST = select(Host).order_by(col(Host.started_at).desc())


async def _answers(router: Router, host: Host) -> bool:
    try:
        await router.bus.call(hub.ping("terminal"), Nothing(), host.id)
    except TryLater:
        return False
    return True


async def choose_host(router: Router, name: str | None = None, preferred: str | None = None) -> str:
    """The host with this name; or else one that answers, the preferred one first."""
    await wait_for(router.host_known, 5)
    hosts = await router.database.run(lambda tx: tx.all(_LATEST_FIRST))
    if name is not None:
        if named := [host for host in hosts if host.name.lower() == name.lower()]:
            return named[0].id
        raise NotFound(f"There is no host named {name!r}; there are {', '.join(sorted({h.name for h in hosts}))}.")
    for host in sorted(hosts, key=lambda host: host.name != preferred):
        if await _answers(router, host):
            return host.id
    raise TryLater("No terminal service is answering; start one with `backline up --only terminal`.")


async def _views(router: Router) -> list[HostView]:
    hosts, agents = await router.database.run(lambda tx: (tx.all(_LATEST_FIRST), tx.all(select(Agent))))
    answers = await asyncio.gather(*(_answers(router, host) for host in hosts))
    counts = Counter(agent.host_id for agent in agents)
    views = [
        HostView(name=host.name, away=not answering, agents=counts[host.id])
        for host, answering in zip(hosts, answers, strict=True)
    ]
    return sorted(views, key=lambda view: view.name)


@topic.handles(LIST_HOSTS)
async def list_hosts(router: Router, request: Nothing, call: Call) -> Page[HostView]:
    return Page(items=await _views(router))


@topic.examines
async def checks(router: Router) -> list[hub.Check]:
    fix = "Run `backline up --only terminal` there, or move its agents with `backline agent set NAME --host H`."
    return [
        hub.Check(name=f"host {host.name}", ok=False, detail=f"away, with agents: {host.agents}", fix=fix)
        for host in await _views(router)
        if host.away and host.agents
    ]


async def discover(router: Router, host_id: str, folder: str) -> Project:
    return await router.bus.call(DISCOVER, Discover(dir=folder), host_id)


async def check_runtime(router: Router, host_id: str, runtime: str) -> str:
    names = (await router.bus.call(LIST_RUNTIMES, Nothing(), host_id)).names
    if runtime not in names:
        raise Invalid(f"There is no runtime {runtime!r}; use one of {', '.join(names)}.")
    return runtime
