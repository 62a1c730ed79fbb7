"""Which agent may use which tools. The router only shows them; every call is checked here."""

from sqlmodel import select

from services.sources.context import Sources
from services.sources.google.tables import Grant
from services.sources.subscriptions.tables import Announced, Subscription
from shared.contracts import google as contract
from shared.contracts.agents import INSPECT_AGENT, SELF, OneAgent
from shared.contracts.base import Call, Nothing, Page
from shared.contracts.google import GrantView
from shared.database import Transaction
from shared.errors import NotAllowed
from shared.team import Member
from shared.topic import Topic

topic = Topic[Sources]()

_SETS = {"gmail": ["google", "gmail_read", "gmail"], "calendar": ["google", "calendar"]}


async def own_agent(sources: Sources, name: str, call: Call) -> str:
    """The named agent's id, for the owner or for that agent itself."""
    if name == SELF and call.agent_id:
        return call.agent_id
    agent = await sources.bus.call(INSPECT_AGENT, OneAgent(name=name))
    if call.agent_id not in (None, agent.id):
        raise NotAllowed(f"Only {agent.name} and the owner may do this; leave the name out to mean yourself.")
    return agent.id


def tools_of(tx: Transaction, agent_id: str | None) -> list[str]:
    grant = tx.find(Grant, agent_id)
    return grant.tools if grant else []


async def require(sources: Sources, call: Call, *any_of: str) -> None:
    if call.agent_id and not {*any_of} & {*await sources.database.run(lambda tx: tools_of(tx, call.agent_id))}:
        raise NotAllowed(f"You do not have this tool; the owner can run `backline google grant AGENT {any_of[0]}`.")


async def mailbox_to_read(sources: Sources, call: Call, request: contract.ReadMail) -> str | None:
    """Without the grant, an agent may read only what was announced to it, and only while it is subscribed."""

    def find(tx: Transaction) -> str | None:
        heard = tx.all(select(Announced).filter_by(agent_id=call.agent_id, item_id=request.id))
        subscribed = tx.execute(select(Subscription.scope).filter_by(agent_id=call.agent_id, source="gmail"))
        mailboxes = {each.scope for each in heard} & {*subscribed.scalars()}
        if mailbox := next((each for each in mailboxes if request.account in (None, each)), None):
            return mailbox
        if not call.agent_id or "gmail" in tools_of(tx, call.agent_id):
            return request.account
        raise NotAllowed(
            "You may read only the mail that your subscriptions matched; "
            "the owner can run `backline google grant AGENT gmail`."
        )

    return await sources.database.run(find)


def show_tools(sources: Sources, tx: Transaction, agent_id: str) -> None:
    sets = {name for tool in tools_of(tx, agent_id) for name in _SETS[tool]}
    if tx.first(select(Subscription).filter_by(agent_id=agent_id, source="gmail").limit(1)):
        sets.add("gmail_read")
    sources.outbox.add(tx, contract.SetsGranted(agent_id=agent_id, sets=sorted(sets)))


def _view(tx: Transaction, agent_id: str) -> GrantView:
    member = tx.find(Member, agent_id)
    return GrantView(agent=member.name if member else agent_id, tools=tools_of(tx, agent_id))


@topic.handles(contract.SET_GRANTS)
async def set_grants(sources: Sources, request: contract.SetGrants, call: Call) -> GrantView:
    agent_id = await own_agent(sources, request.name, call)

    def store(tx: Transaction) -> GrantView:
        had, named = {*tools_of(tx, agent_id)}, {*map(str, request.tools)}
        tools = sorted(had - named if request.revoke else had | named)
        tx.put(Grant, agent_id, tools=tools) if tools else tx.delete(Grant, agent_id)
        show_tools(sources, tx, agent_id)
        return _view(tx, agent_id)

    view = await sources.database.run(store)
    await sources.outbox.drained("router")
    return view


@topic.handles(contract.LIST_GRANTS)
async def list_grants(sources: Sources, request: Nothing, call: Call) -> Page[GrantView]:
    return Page(items=await sources.database.run(lambda tx: [_view(tx, row.agent_id) for row in tx.all(select(Grant))]))


def forget(sources: Sources, tx: Transaction, before: Member | None, after: Member | None) -> None:
    if before and not after:
        tx.delete(Grant, before.id)
        sources.outbox.add(tx, contract.SetsGranted(agent_id=before.id, sets=[]))
