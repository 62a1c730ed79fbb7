"""Skills are their host's. This tells each host who its agents are, whenever that may have changed."""

import asyncio
from contextlib import suppress

from sqlalchemy import bindparam
from sqlmodel import col, select

from services.router.context import Router
from services.router.hosts import asked_host
from services.router.tables import Agent, Host
from shared.contracts import skills as contract
from shared.contracts.base import Call
from shared.contracts.profiles import OnHost
from shared.contracts.skills import Learner, Skills, SkillView
from shared.errors import Problem
from shared.topic import Topic
from shared.waiting import wait_for

topic = Topic[Router]()

PATIENCE_SECONDS = 5
_ON_HOST = select(Agent).where(Agent.host_id == bindparam("host_id"), ~col(Agent.inbox_only)).order_by(Agent.name_key)


async def _link(router: Router, host_id: str, folder: str | None = None) -> Skills:
    query = _ON_HOST.where(Agent.dir == folder) if folder else _ON_HOST
    async with router.linking[host_id]:  # Or an older list of agents could arrive last.
        agents = await router.database.run(lambda tx: tx.all(query, host_id=host_id))
        learners = [Learner(name=each.name, dir=each.dir, runtime=each.runtime, tags=each.tags) for each in agents]
        return await router.bus.call(contract.LINK_SKILLS, contract.LinkSkills(agents=learners, dir=folder), host_id)


async def relink(router: Router, agent: Agent) -> None:
    """In that agent's folder. If its host is slow or away, the next sweep makes up for it."""

    async def link() -> None:
        with suppress(Problem):
            await _link(router, agent.host_id, agent.dir)

    await asyncio.wait([router.spawn(link())], timeout=PATIENCE_SECONDS)


@topic.at_start
async def start(router: Router) -> None:
    async def sweep_forever() -> None:
        """For what people change by hand, in the store or in a project."""
        while True:
            await wait_for(router.settings_changes.next, max(1, router.settings.timing_monitor_interval_seconds))
            with suppress(Problem):
                hosts = await router.database.run(lambda tx: tx.all(select(Host)))
                await asyncio.gather(*(_link(router, host.id) for host in hosts), return_exceptions=True)

    router.spawn(sweep_forever())


async def _linked(router: Router, host_id: str, skill: SkillView) -> SkillView:
    return next((each for each in (await _link(router, host_id)).items if each.path == skill.path), skill)


@topic.handles(contract.LIST_SKILLS)
async def list_skills(router: Router, request: OnHost, call: Call) -> Skills:
    return await _link(router, await asked_host(router, request))


@topic.handles(contract.ADD_SKILL)
async def add_skill(router: Router, request: contract.AddSkill, call: Call) -> SkillView:
    host_id = await asked_host(router, request)
    return await _linked(router, host_id, await router.bus.call(contract.STORE_SKILL, request, host_id))


@topic.handles(contract.TAG_SKILL)
async def tag_skill(router: Router, request: contract.TagSkill, call: Call) -> SkillView:
    host_id = await asked_host(router, request)
    return await _linked(router, host_id, await router.bus.call(contract.RETAG_SKILL, request, host_id))


@topic.handles(contract.REMOVE_SKILL)
async def remove_skill(router: Router, request: contract.OneSkill, call: Call) -> SkillView:
    host_id = await asked_host(router, request)
    return await _linked(router, host_id, await router.bus.call(contract.DROP_SKILL, request, host_id))
