"""A thread's title, parent, reports, shelf and provider, and its deletion."""

from sqlmodel import select

from services.router import agents, queue, team
from services.router.context import Router
from services.router.naming import name_key
from services.router.tables import Agent
from services.router.threads import finding, laws, making, reporting, seams, waking
from services.router.threads.tables import Sleeper, Thread
from shared.contracts import threads as contract
from shared.contracts.agents import SetAgent
from shared.contracts.base import Call
from shared.contracts.threads import ThreadView, UpdateThread
from shared.database import Transaction
from shared.errors import Conflict, Invalid, NotAllowed
from shared.topic import Topic

topic = Topic[Router]()


@topic.handles(contract.UPDATE_THREAD)
async def update_thread(router: Router, request: UpdateThread, call: Call) -> ThreadView:
    given = request.model_dump(exclude={"id"}, exclude_none=True).keys()
    if given & {"provider", "model"}:
        if given - {"provider", "model"}:
            raise Invalid("Change the provider and model in a call of their own.")
        return await _configure(router, request, call)

    def change(tx: Transaction) -> ThreadView:
        agent = finding.named_thread(tx, request.id, call)
        thread = tx.get(Thread, agent.id)
        if request.title is not None or not given:
            _retitle(router, tx, agent, making.title_from(request.title or thread.opening))
        if request.parent is not None:
            _reparent(tx, agent, request.parent, call)
        if request.report is not None:
            if request.report and call.agent_id and thread.streak >= laws.MAX_STREAK:
                raise NotAllowed("Its reports have ended until the owner speaks; tell them where things stand.")
            tx.update(Thread, agent.id, reports=request.report, streak=thread.streak if call.agent_id else 0)
        if request.pinned is not None:
            tx.update(Thread, agent.id, pinned=request.pinned)
        if request.archived is not None:
            _shelve(router, tx, agent, request.archived)
        return finding.thread_view(tx, agent.id)

    return await router.database.run(change)


def _retitle(router: Router, tx: Transaction, agent: Agent, title: str) -> None:
    name = making.name_for(tx, title, agent.id)
    tx.update(Thread, agent.id, title=title)
    tx.update(Agent, agent.id, name=name, name_key=name_key(name))
    team.announce(router, tx, agent.id)


def _reparent(tx: Transaction, agent: Agent, name: str, call: Call) -> None:
    parent = finding.named_conversation(tx, name, call) if name else None
    if parent:
        if finding.place_of(tx, parent) != finding.place_of(tx, agent):
            raise Invalid(f"{parent.name} is not in {agent.name}'s project; choose a parent that is.")
        parents = {row.agent_id: row.parent_id for row in tx.execute(select(Thread.agent_id, Thread.parent_id))}
        if laws.makes_a_cycle(parents, agent.id, parent.id):
            raise Conflict(f"That would put {agent.name} under itself; first move {parent.name} to the top level.")
    tx.update(Thread, agent.id, parent_id=parent.id if parent else None)


def _shelve(router: Router, tx: Transaction, agent: Agent, archived: bool) -> None:
    sleeper = tx.get(Sleeper, agent.id)
    if sleeper.removing:
        raise Conflict(f"{agent.name} is being deleted.")
    if archived != sleeper.archived:
        seams.stir(tx, agent.id, archived=archived, wanted=False, stopped_at=None)
        queue.advance(router, tx, agent.id)
        reporting.settle_above(router, tx, agent.id)
        tx.after_commit(seams.BRANCHINGS.announce)


async def _configure(router: Router, request: UpdateThread, call: Call) -> ThreadView:
    agent = await router.database.run(lambda tx: finding.named_thread(tx, request.id, call))
    made = await making.like(
        router, agent, agent.host_id, bound=bool(call.agent_id), itself=True,
        runtime=request.provider, model=request.model,
    )  # fmt: skip
    await waking.sleep_for_a_change(router, agent)
    mode, model = made.options.permission_mode or "", made.options.model or ""
    await agents.set_agent(
        router, SetAgent(name=agent.name, runtime=made.runtime, model=model, permission_mode=mode), call
    )
    return await router.database.run(lambda tx: finding.thread_view(tx, agent.id))


@topic.handles(contract.DELETE_THREAD)
async def delete_thread(router: Router, request: contract.OneThread, call: Call) -> contract.Removed:
    return await waking.remove(router, lambda tx: finding.named_thread(tx, request.id, call))
