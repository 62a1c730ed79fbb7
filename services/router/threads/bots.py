"""Creating, listing, changing and removing bots."""

import random
import time
from collections.abc import Sequence

from sqlmodel import col, func, select

from services.router import agents, options, team
from services.router.context import Router
from services.router.directory import calling_agent, find_agent, named_agent, offline, views
from services.router.hosts import check_runtime, choose_host
from services.router.naming import checked_name
from services.router.rooms.tables import Post
from services.router.sanitise import without_controls
from services.router.tables import Agent
from services.router.threads import following, laws, making, preparing, seams, waking
from services.router.threads.tables import Bot, Sleeper
from shared.contracts import bots as contract
from shared.contracts.agents import AgentView, OneAgent, Options, SetAgent
from shared.contracts.base import Call, Page, Paged
from shared.contracts.bots import AgentMade, BotView, Mood, PersonaChosen
from shared.contracts.terminal import CHECK_OPTIONS, CheckOptions
from shared.contracts.threads import Removed
from shared.database import Transaction
from shared.errors import Conflict, Invalid, NotAllowed, NotFound, TryLater
from shared.topic import Topic

topic = Topic[Router]()

BOTS = select(Agent).join(Bot, col(Bot.agent_id) == Agent.id).order_by(col(Agent.name_key))
TALK_SECONDS = 60


def _named_bot(tx: Transaction, name: str, call: Call) -> Agent:
    agent = named_agent(tx, name if name == "@me" else name.removeprefix("@"), call)
    if not seams.is_bot(tx, agent.id):
        raise NotFound(f"{agent.name} is not a bot; use the `agent` commands for it.")
    return agent


def _mood(agent: AgentView, sleeper: Sleeper, talked: bool) -> Mood:
    moods: dict[Mood, object] = {
        "away": agent.host_away,
        "wait": agent.state == "waiting_for_human",
        "work": agent.state == "busy",
        "error": sleeper.crashed or agent.state == "blocked" or sleeper.ending == "failed",
        "think": agent.waiting or agent.state == "starting",
        "talk": talked,
        "sleep": agent.state == "offline" and not agent.inbox_only,
    }
    return next((mood for mood, applies in moods.items() if applies), "idle")


async def _views(router: Router, bots: Sequence[Agent]) -> list[BotView]:
    personas, shown = await preparing.personas(router, [bot.id for bot in bots]), await views(router, bots)

    def read(tx: Transaction) -> list[BotView]:
        recent = select(Post.sender, Post.at).order_by(col(Post.seq).desc()).limit(200)
        talkers = {sender for sender, at in tx.execute(recent) if at > time.time() - TALK_SECONDS}
        return [
            view(tx, agent, sleeper, agent.id in talkers) for agent in shown if (sleeper := tx.find(Sleeper, agent.id))
        ]

    def view(tx: Transaction, agent: AgentView, sleeper: Sleeper, talked: bool) -> BotView:
        if not (persona := personas.get(agent.id)):
            raise TryLater(f"The bots service has no persona for {agent.name} yet; try again.")
        maker = tx.find(Agent, sleeper.maker_id)
        return BotView(
            **dict(agent),
            **dict(persona),
            mood=_mood(agent, sleeper, talked),
            asleep=agent.state == "offline" and not agent.inbox_only and not sleeper.crashed,
            crashed=sleeper.crashed,
            parent=maker.name if maker else None,
            summary=sleeper.summary or persona.persona.partition("\n")[0],
        )

    return await router.database.run(read)


@topic.handles(contract.LIST_BOTS)
async def list_bots(router: Router, request: Paged, call: Call) -> Page[BotView]:
    query = BOTS.where(Agent.name_key > (request.after or "")).limit(request.limit + 1)
    rows = await router.database.run(lambda tx: tx.all(query))
    page = rows[: request.limit]
    return Page(items=await _views(router, page), next=page[-1].name_key if len(rows) > len(page) else None)


@topic.handles(contract.GET_BOT)
async def get_bot(router: Router, request: OneAgent, call: Call) -> BotView:
    return (await _views(router, [await router.database.run(lambda tx: _named_bot(tx, request.name, call))]))[0]


@topic.handles(contract.CREATE_BOT)
async def create_bot(router: Router, request: contract.CreateBot, call: Call) -> BotView:
    host_id = await choose_host(router, request.host)
    runtime = await check_runtime(router, host_id, request.runtime or router.settings.agents_default_runtime)
    wanted = Options.model_validate({field: value for field, value in options.given(request).items() if value})
    await router.bus.call(CHECK_OPTIONS, CheckOptions(runtime=runtime, options=wanted), host_id)
    made = making.Making(host_id, runtime, wanted)
    return await _create(router, made, request.name, request.persona, request.look, request.inbox_only)


@topic.handles(contract.CREATE_SUB_BOT)
async def create_sub_bot(router: Router, request: contract.CreateSubBot, call: Call) -> BotView:
    if not call.agent_id:
        raise Invalid("This is for an agent to create a bot. As the owner, use `backline bot create`.")
    maker = await router.database.run(lambda tx: calling_agent(tx, call))
    made = await making.like(router, maker, maker.host_id, bound=True, runtime=request.provider, model=request.model)
    return await _create(router, made, request.name, request.persona)


def _check_room_for(tx: Transaction, name: str, maker: Agent | None) -> int:
    """Returns its depth."""
    if other := find_agent(tx, name):
        raise Conflict(f"There is already an agent named {other.name}; use it, or choose another name.")
    depth = making.depth_below(tx, maker, seams.is_bot)
    if maker:
        if seams.is_thread(tx, maker.id):
            raise NotAllowed("A thread cannot create a bot; ask the owner, or the bot that launched you.")
        if depth > laws.MAX_BOT_DEPTH:
            raise NotAllowed(
                f"Bots go at most {laws.MAX_BOT_DEPTH} levels below one that the owner made; use a thread."
            )
        made = select(func.count()).select_from(Sleeper).join(Bot, col(Bot.agent_id) == Sleeper.agent_id)
        if tx.execute(made.where(Sleeper.maker_id == maker.id)).scalar_one() >= laws.MAX_SUB_BOTS:
            raise NotAllowed(f"You have {laws.MAX_SUB_BOTS} bots, which is the limit; ask the owner to remove one.")
    return depth


async def _create(
    router: Router, made: making.Making, name: str, persona: str, look: int | None = None, inbox_only: bool = False
) -> BotView:
    name, seed = checked_name(name), random.randrange(2**31) if look is None else look

    def record(tx: Transaction) -> Agent:
        agent = making.record_sleeper(router, tx, made, name, home.dir, _check_room_for(tx, name, made.maker))
        tx.insert(Bot, agent_id=agent.id)
        tx.update(Agent, agent.id, inbox_only=inbox_only)
        agents.set_status(router, tx, agent, offline(agents.INBOX_ONLY if inbox_only else following.ASLEEP))
        router.outbox.add(tx, PersonaChosen(agent_id=agent.id, persona=without_controls(persona), look=seed))
        if made.maker:
            router.outbox.add(tx, AgentMade(agent_id=agent.id, maker_id=made.maker.id, checkout=None))
        team.announce(router, tx, agent.id)
        return tx.get(Agent, agent.id)

    await router.database.run(lambda tx: _check_room_for(tx, name, made.maker))  # A refusal leaves no folder.
    home = await router.bus.call(contract.MAKE_HOME, contract.MakeHome(agent_id=made.id), made.host_id)
    agent = await router.database.run(record)
    await router.outbox.drained("notify", "sources", "ledger")
    return (await _views(router, [agent]))[0]


@topic.handles(contract.SET_BOT)
async def set_bot(router: Router, request: contract.SetBot, call: Call) -> BotView:
    def change(tx: Transaction) -> Agent:
        persona = request.persona and without_controls(request.persona)
        router.outbox.add(tx, PersonaChosen(agent_id=bot.id, persona=persona, look=request.look))
        if request.persona is not None:
            following.sleep_soon(tx, bot.id)
        if request.new_conversation:
            if tx.get(Agent, bot.id).launch_id:
                raise Conflict(f"A message has just woken {bot.name}; try again when it is idle.")
            tx.update(Agent, bot.id, conversation=None)
        return tx.get(Agent, bot.id)

    bot = await router.database.run(lambda tx: _named_bot(tx, request.name, call))
    record = request.model_dump(include=SetAgent.model_fields.keys() - {"name"}, exclude_none=True)
    if not record and (request.persona, request.look, request.new_conversation) == (None, None, False):
        raise Invalid("Nothing to change; `backline bot set --help` lists what can be.")
    if record.keys() - {"rename"} or request.new_conversation:
        await waking.sleep_for_a_change(router, bot)
    if record:
        await agents.set_agent(router, SetAgent(name=bot.name, **record), call)
    return (await _views(router, [await router.database.run(change)]))[0]


@topic.handles(contract.REMOVE_BOT)
async def remove_bot(router: Router, request: OneAgent, call: Call) -> Removed:
    bot = await router.database.run(lambda tx: _named_bot(tx, request.name, call))
    await waking.remove(router, lambda tx: _named_bot(tx, request.name, call))
    return Removed(name=bot.name, kept=f"Its home folder is still there: {bot.dir}")
