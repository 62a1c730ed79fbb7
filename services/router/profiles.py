"""Launch profiles are their host's. They pass through here, and nothing of them is kept."""

from sqlmodel import select

from services.router.context import Router
from services.router.directory import options_of
from services.router.hosts import asked_host
from services.router.tables import Agent
from shared.contracts import profiles as contract
from shared.contracts.base import Call, Page
from shared.contracts.profiles import ProfileView
from shared.errors import Conflict
from shared.topic import Topic

topic = Topic[Router]()


@topic.handles(contract.LIST_PROFILES)
async def list_profiles(router: Router, request: contract.OnHost, call: Call) -> Page[ProfileView]:
    return await router.bus.call(contract.HOST_PROFILES, request, await asked_host(router, request))


@topic.handles(contract.SET_PROFILE)
async def set_profile(router: Router, request: contract.SetProfile, call: Call) -> ProfileView:
    return await router.bus.call(contract.WRITE_PROFILE, request, await asked_host(router, request))


@topic.handles(contract.REMOVE_PROFILE)
async def remove_profile(router: Router, request: contract.OneProfile, call: Call) -> ProfileView:
    host_id = await asked_host(router, request)
    agents = await router.database.run(lambda tx: tx.all(select(Agent).where(Agent.host_id == host_id)))
    if users := [agent.name for agent in agents if options_of(agent).profile == request.name]:
        raise Conflict(
            f"{request.name} is used by {', '.join(users)}; first run `backline agent set NAME --profile ''`."
        )
    return await router.bus.call(contract.DELETE_PROFILE, request, host_id)
