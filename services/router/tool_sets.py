"""Which sets of MCP tools each agent is shown."""

import json
from functools import cache

from sqlmodel import col, delete, select

from services.router import features
from services.router.context import Router
from services.router.directory import calling_agent, own_agent
from services.router.subscriptions import granted_sets
from services.router.swarms.seams import is_member
from services.router.tables import Agent, ToolChoice
from services.router.threads.seams import is_bot, is_thread
from shared.contracts import tools as contract
from shared.contracts.base import Call, Page
from shared.contracts.tools import DEFAULT_SETS, SETS, ToolSet, input_schema
from shared.database import Transaction
from shared.errors import Invalid
from shared.topic import Topic

topic = Topic[Router]()

EVERYONE = "all"
_ROLES = (
    (is_bot, contract.SETS_OF_A_BOT),
    (is_thread, contract.SETS_OF_A_THREAD),
    (is_member, contract.SETS_OF_A_SWARM_MEMBER),
)


def _whose(tx: Transaction, request: contract.ForAgent, call: Call) -> Agent | None:
    if request.agent:
        return own_agent(tx, request.agent, call)
    return calling_agent(tx, call) if call.agent_id else None


@cache
def _tokens(name: str) -> int:
    return len(json.dumps([(tool, each.summary, input_schema(tool)) for tool, each in SETS[name].items()])) // 3


def _sets(tx: Transaction, agent: Agent | None) -> Page[ToolSet]:
    own = agent and tx.find(ToolChoice, agent.id)
    choice = own or tx.find(ToolChoice, EVERYONE)
    chosen = set(choice.sets if choice else DEFAULT_SETS)
    if agent and not own:
        chosen.update(*(sets for plays, sets in _ROLES if plays(tx, agent.id)))
    chosen.update(granted_sets(tx, agent.id) if agent else ())
    chosen -= {name for name, feature in contract.NEEDS.items() if not features.is_on(tx, feature)}
    if agent and agent.inbox_only:
        chosen.discard("session")
    sets = [ToolSet(name=name, on=name in chosen, tools=[*SETS[name]], tokens=_tokens(name)) for name in SETS]
    return Page(items=sets)


@topic.handles(contract.LIST_TOOLS)
async def list_tools(router: Router, request: contract.ForAgent, call: Call) -> Page[ToolSet]:
    return await router.database.run(lambda tx: _sets(tx, _whose(tx, request, call)))


@topic.handles(contract.CHOOSE_TOOLS)
async def choose_tools(router: Router, request: contract.ChooseTools, call: Call) -> Page[ToolSet]:
    if unknown := set(request.sets or ()) - SETS.keys():
        raise Invalid(f"There is no set of tools named {unknown.pop()!r}; choose from {', '.join(SETS)}.")

    def choose(tx: Transaction) -> Page[ToolSet]:
        agent = _whose(tx, request, call)
        key = agent.id if agent else EVERYONE
        tx.delete(ToolChoice, key) if request.sets is None else tx.put(ToolChoice, key, sets=request.sets)
        return _sets(tx, agent)

    return await router.database.run(choose)


@topic.prunes
def prune(tx: Transaction, before: float) -> int:
    whose = col(ToolChoice.agent_id)
    return tx.execute(delete(ToolChoice).where(whose != EVERYONE, whose.not_in(select(Agent.id)))).rowcount
