"""The hosts, and questions for their terminals."""

import asyncio
from collections import Counter
from contextlib import suppress
from dataclasses import replace

from sqlmodel import col, select

from services.router.context import Router
from services.router.tables import Agent, Host
from shared.contracts import hub
from shared.contracts.base import Call, Nothing, Page
from shared.contracts.hosts import LIST_HOSTS, PING_A_HOST, HostView
from shared.contracts.notify import OWN_HOSTS
from shared.contracts.profiles import OnHost
from shared.contracts.terminal import DISCOVER, LIST_RUNTIMES, Discover, Project
from shared.database import Transaction
from shared.errors import Conflict, Invalid, NotFound, Problem, TryLater
from shared.topic import Topic
from shared.waiting import wait_for

topic = Topic[Router]()

NO_TERMINAL = "No terminal service is answering; start one with `backline up --only terminal`."
_TERMINAL_CHECKS = replace(hub.checks("terminal"), timeout=5)  # Within the time that the router itself has.
_LATEST_FIRST = select(Host).order_by(col(Host.started_at).desc())


async def _answers(router: Router, host: Host) -> bool:
    try:
        await router.bus.call(hub.ping("terminal"), Nothing(), host.id)
    except TryLater:
        return False
    return True


def find_host(tx: Transaction, name: str) -> Host | None:
    """Of two with one name, one that the owner named comes first."""
    named = [host for host in tx.all(_LATEST_FIRST) if host.name.casefold() == name.casefold()]
    return max(named, key=lambda host: host.joins, default=None)


def named_host(tx: Transaction, name: str) -> Host:
    if host := find_host(tx, name):
        return host
    names = ", ".join(sorted({host.name for host in tx.all(_LATEST_FIRST)}))
    raise NotFound(f"There is no host named {name!r}; there are {names or 'none'}.")


async def choose_host(router: Router, name: str | None = None, preferred: str | None = None) -> str:
    """The host with this name; or else one that answers: the preferred one, then the hub's own."""
    await wait_for(router.host_known, 5)
    if name is not None:
        host = await router.database.run(lambda tx: named_host(tx, name))
        if host.joins and not host.serial:
            raise Conflict(f"{host.name} has not joined; see `backline host add {host.name}`.")
        return host.id
    hosts = await router.database.run(lambda tx: tx.all(_LATEST_FIRST))
    for host in sorted(hosts, key=lambda host: (host.name != preferred, host.joins)):
        if await _answers(router, host):
            return host.id
    raise TryLater(NO_TERMINAL)


async def asked_host(router: Router, request: OnHost) -> str:
    return await choose_host(router, request.host, request.caller_host)


@topic.handles(PING_A_HOST)
async def ping_a_host(router: Router, request: Nothing, call: Call) -> Nothing:
    await wait_for(router.host_known, 2)
    hosts = await router.database.run(lambda tx: tx.all(_LATEST_FIRST))
    for answer in asyncio.as_completed([_answers(router, host) for host in hosts]):
        if await answer:
            return Nothing()
    raise TryLater(NO_TERMINAL)


async def _views(router: Router) -> dict[str, HostView]:
    """By id, in the order of their names."""
    hosts, counts = await router.database.run(
        lambda tx: (tx.all(_LATEST_FIRST), Counter(tx.execute(select(Agent.host_id)).scalars()))
    )

    async def view(host: Host) -> HostView:
        shown = {"name": host.name, "joined": bool(host.serial), "agents": counts[host.id]}
        if host.joins and not host.serial:
            return HostView.model_validate(shown | {"state": "invited" if host.invite_id else "revoked"})
        return HostView.model_validate(shown | {"state": "answering" if await _answers(router, host) else "away"})

    hosts = sorted(hosts, key=lambda host: host.name)
    return dict(zip([host.id for host in hosts], await asyncio.gather(*map(view, hosts)), strict=True))


@topic.handles(LIST_HOSTS)
async def list_hosts(router: Router, request: Nothing, call: Call) -> Page[HostView]:
    return Page(items=list((await _views(router)).values()))


@topic.handles(OWN_HOSTS)
async def own_hosts(router: Router, request: Nothing, call: Call) -> Page[str]:
    hosts = await router.database.run(lambda tx: tx.all(_LATEST_FIRST))
    return Page(items=[host.id for host in hosts if not host.joins])


@topic.examines
async def checks(router: Router) -> list[hub.Check]:
    views = await _views(router)

    async def examine(host_id: str, host: HostView) -> list[hub.Check]:
        if host.state == "answering":
            with suppress(Problem):
                found = (await router.bus.call(_TERMINAL_CHECKS, hub.Examine(), host_id)).items
                where = f" on {host.name}" * (len(views) > 1)
                found.insert(0, hub.Check(name="terminal", ok=True, detail="answering"))
                return [check.model_copy(update={"name": check.name + where}) for check in found]
        start = "Run `backline up" + " --only terminal" * (not host.joined) + "` there"
        fix = start if host.state in ("answering", "away") else f"Let it in with `backline host add {host.name}`"
        fix += ", or move its agents with `backline agent set NAME --host H`."
        absent = hub.Check(name=f"host {host.name}", ok=False, detail=f"{host.state}; agents: {host.agents}", fix=fix)
        return [absent] if host.agents else []

    reports = await asyncio.gather(*(examine(*each) for each in views.items()))
    if not any(host.state == "answering" for host in views.values()):
        fix = "See `backline logs terminal`. If it has stopped, run `backline up --only terminal`."
        reports.insert(0, [hub.Check(name="terminal", ok=False, detail="No terminal service is answering", fix=fix)])
    return [check for report in reports for check in report]


async def discover(router: Router, host_id: str, folder: str) -> Project:
    return await router.bus.call(DISCOVER, Discover(dir=folder), host_id)


async def check_runtime(router: Router, host_id: str, runtime: str) -> str:
    names = (await router.bus.call(LIST_RUNTIMES, Nothing(), host_id)).names
    if runtime not in names:
        raise Invalid(f"There is no runtime {runtime!r}; use one of {', '.join(names)}.")
    return runtime
