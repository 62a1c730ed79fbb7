"""Starting and stopping agents, and what their terminals report of them."""

import time

from sqlmodel import select

from services.router import feed, options, queue, steering, team, troubles
from services.router.agents import INBOX_ONLY, forget, set_status
from services.router.brief import brief_for
from services.router.context import Router
from services.router.directory import find_agent, named_agent, offline, options_of, status_of, view
from services.router.hosts import check_runtime, choose_host, discover
from services.router.naming import checked_name, name_from_folder, name_key, repository_from_origin
from services.router.skills import relink
from services.router.tables import Agent, Host
from services.router.threads import following, preparing, seams
from shared.contracts import terminal
from shared.contracts.agents import START_AGENT, STOP_AGENT, AgentView, OneAgent, Options, StartAgent, Started, Status
from shared.contracts.alerts import AlertRaised, AlertsCleared
from shared.contracts.asks import AskSettled
from shared.contracts.base import Call
from shared.contracts.tokens import TokenGranted, TokensRevoked
from shared.database import Transaction
from shared.errors import Conflict, Invalid, Problem
from shared.ids import new_id
from shared.topic import Topic

topic = Topic[Router]()


@topic.handles(START_AGENT)
async def start_agent(router: Router, request: StartAgent, call: Call) -> Started:
    name = request.name and checked_name(request.name)
    known = await router.database.run(lambda tx: find_agent(tx, name)) if name else None
    if known and request.host is None:
        host_id = known.host_id
    else:
        host_id = await choose_host(router, request.host, request.caller_host)
    # A known name starts from anywhere, except from another folder that would get that same name.
    namesake = known and request.cwd and name_key(name_from_folder(request.cwd)) == known.name_key
    folder = request.dir or (known.dir if known and not namesake else request.cwd)
    if not folder:
        raise Invalid("A new agent needs a folder; give `dir`.")
    project = await discover(router, host_id, folder)
    if request.runtime is not None:
        await check_runtime(router, host_id, request.runtime)
    agent_id, new = await router.database.run(lambda tx: find_or_record(router, tx, name, host_id, project, request))

    async with router.lifecycle[agent_id]:
        agent = await router.database.run(lambda tx: tx.get(Agent, agent_id))
        try:
            wanted = await options.checked(router, agent, request, host_id, request.runtime)
        except Problem:
            if new:
                await router.database.run(lambda tx: forget(router, tx, agent))
            raise
        await router.database.run(lambda tx: _prepare(router, tx, agent_id, project, request, wanted))
        await launch(router, agent_id, request.resume)
    return Started(**dict(await until_started(router, agent_id)), new=new, already_running=bool(agent.launch_id))


async def launch(router: Router, agent_id: str, resume: bool) -> None:
    """Unless it is running already. The caller holds its lifecycle lock."""

    def read(tx: Transaction) -> tuple[Agent, str, bool]:
        agent = tx.get(Agent, agent_id)
        return agent, brief_for(tx, agent).text, seams.sleeps(tx, agent)

    agent, brief, sleeps = await router.database.run(read)
    if not agent.inbox_only and not agent.launch_id:
        request = terminal.Launch(
            launch_id=new_id(),
            agent_id=agent.id,
            name=agent.name,
            dir=agent.dir,
            runtime=agent.runtime,
            options=options_of(agent),
            brief=brief,
            conversation=agent.conversation if resume or sleeps or agent.restart_after is not None else None,
        )
        request = await preparing.prepared(router, agent, request) if sleeps else request
        await relink(router, agent)
        await router.bus.call(terminal.LAUNCH, request, agent.host_id)


async def end_launch(router: Router, agent: Agent) -> None:
    if agent.launch_id:
        await router.bus.call(terminal.END, terminal.End(launch_id=agent.launch_id, agent_id=agent.id), agent.host_id)


async def until_started(router: Router, agent_id: str) -> AgentView:
    patience = router.settings.timing_start_timeout_seconds + 5
    agent = await feed.until(
        router, lambda tx: tx.get(Agent, agent_id), lambda agent: status_of(agent).state != "starting", patience
    )
    if not agent.inbox_only and not agent.launch_id:
        raise Conflict(f"{agent.name} ended while starting. {' '.join(status_of(agent).evidence)}")
    await router.outbox.drained("gateway", "notify")
    return await view(router, agent.id)


def find_or_record(
    router: Router, tx: Transaction, name: str | None, host_id: str, project: terminal.Project, request: StartAgent
) -> tuple[str, bool]:
    if not name:
        name = name_from_folder(project.dir)
        there = tx.all(select(Agent).where(Agent.dir == project.dir, Agent.host_id == host_id))
        here = [agent.name for agent in there if not seams.is_thread(tx, agent.id)]
        if len(here) == 1:
            name = here[0]
        elif here and name_key(name) not in map(name_key, here):
            raise Conflict(f"This folder has several agents ({', '.join(here)}); name the one to start.")
    if agent := find_agent(tx, name):
        if agent.host_id != host_id:
            raise Conflict(
                f"{agent.name} is an agent on {tx.get(Host, agent.host_id).name}. Start it there by its name, give "
                f"this one another name, or move it with `backline agent set {agent.name} --host H`."
            )
        if agent.dir != project.dir:
            raise Conflict(
                f"{agent.name} is the agent in {agent.dir}, not {project.dir}. Give this folder another name "
                f"with `backline agent start NAME`, or move {agent.name} here with "
                f"`backline agent set {agent.name} --dir .`."
            )
        return agent.id, False
    runtime = request.runtime or router.settings.agents_default_runtime
    return record(router, tx, new_id(), name, host_id, project.dir, runtime).id, True


def record(router: Router, tx: Transaction, agent_id: str, name: str, host_id: str, folder: str, runtime: str) -> Agent:
    tx.insert(
        Agent,
        id=agent_id,
        name=checked_name(name),
        name_key=name_key(name),
        host_id=host_id,
        dir=folder,
        runtime=runtime,
        watches=[],
        inbox_only=False,
        condition="offline",
        status=offline("Not started yet.").model_dump_json(),
        waiting=0,
        tags=[],
        options=Options().model_dump_json(),
        paused=False,
        resumed=False,
        was_running=False,
    )
    feed.record(router, tx, "agent.recorded", tx.get(Agent, agent_id), folder)
    return tx.get(Agent, agent_id)


def _prepare(
    router: Router, tx: Transaction, agent_id: str, project: terminal.Project, request: StartAgent, wanted: str
) -> None:
    agent = tx.get(Agent, agent_id)
    runtime = request.runtime or agent.runtime
    # Asking for a runtime is asking for a session.
    inbox_only = agent.inbox_only and not request.runtime if request.inbox_only is None else request.inbox_only
    if agent.launch_id and (inbox_only or runtime != agent.runtime or wanted != agent.options):
        raise Conflict(f"{agent.name} is running {agent.runtime}; first run `backline agent stop {agent.name}`.")
    repo = repository_from_origin(project.origin) if agent.repo is None else agent.repo
    if seams.is_archived(tx, agent.id):
        raise Conflict(f"{agent.name} is archived; first run `backline thread unarchive {agent.name}`.")
    changes = {"runtime": runtime, "inbox_only": inbox_only, "repo": repo, "options": wanted}
    following.changed(tx, options.update(tx, agent, changes), options.changed_fields(agent, changes))
    team.announce(router, tx, agent.id)
    if inbox_only:
        set_status(router, tx, agent, offline(INBOX_ONLY))


@topic.handles(STOP_AGENT)
async def stop_agent(router: Router, request: OneAgent, call: Call) -> AgentView:
    known = await router.database.run(lambda tx: named_agent(tx, request.name, call))
    async with router.lifecycle[known.id]:
        agent = await router.database.run(lambda tx: named_agent(tx, request.name, call))
        await stop(router, agent)
    await router.outbox.drained("gateway", "notify")
    return await view(router, agent.id)


async def stop(router: Router, agent: Agent) -> None:
    """The caller holds its lifecycle lock."""

    def stopped(tx: Transaction) -> None:
        tx.update(Agent, agent.id, was_running=False, restart_after=None, restart_at=None)
        router.outbox.add(tx, AlertsCleared(agent_id=agent.id, kinds=["dead_agent", "failed_delivery"]))

    await router.database.run(lambda tx: following.stopped(router, tx, agent.id))  # First, or its queue would wake it.
    await end_launch(router, agent)
    await router.database.run(stopped)


@topic.at_start
async def recall_hosts(router: Router) -> None:
    if await router.database.run(lambda tx: tx.first(select(Host))):
        router.host_known.set()


@topic.consumes(terminal.HostStarted)
def host_started(router: Router, tx: Transaction, event: terminal.HostStarted) -> None:
    if not tx.update(Host, event.host_id, name=event.name, started_at=time.time()):
        tx.insert(Host, id=event.host_id, name=event.name, started_at=time.time(), joins=False)
    tx.after_commit(router.host_known.set)
    queue.repeat_offers(router, tx)
    # The two disagree only after a restore.
    running = {launch.agent_id: launch for launch in event.launches}
    for agent in tx.all(select(Agent).where(Agent.host_id == event.host_id)):
        launch = running.get(agent.id)
        if agent.launch_id and not (launch and launch.launch_id == agent.launch_id):
            gone = {"asked": True, "detail": "It is no longer running.", "at": time.time()}
            ended(
                router, tx, terminal.Ended.model_validate(gone | {"launch_id": agent.launch_id, "agent_id": agent.id})
            )
        if launch and launch.launch_id != agent.launch_id:
            launched(router, tx, launch)


@topic.consumes(terminal.Launched)
def launched(router: Router, tx: Transaction, event: terminal.Launched) -> None:
    if not (agent := tx.find(Agent, event.agent_id)):
        return
    if agent.launch_id not in (None, event.launch_id):
        router.outbox.add(tx, TokensRevoked(agent_id=agent.id, launch_id=agent.launch_id))
    tx.update(Agent, agent.id, launch_id=event.launch_id, tmux_socket=event.tmux_socket, pane=event.pane)
    tx.update(
        Agent, agent.id, conversation=event.conversation, resumed=event.resumed, restart_after=None, restart_at=None
    )
    team.announce(router, tx, agent.id)
    following.launched(tx, agent)
    feed.record(router, tx, "agent.started", agent, agent.runtime)
    set_status(router, tx, agent, Status(state="starting", condition="agent_working"))
    router.outbox.add(tx, TokenGranted(digest=event.token_digest, agent_id=agent.id, launch_id=event.launch_id))
    router.outbox.add(tx, AlertsCleared(agent_id=agent.id, kinds=["dead_agent"]))
    queue.advance(router, tx, agent.id)


@topic.consumes(terminal.Observed)
def observed(router: Router, tx: Transaction, event: terminal.Observed) -> None:
    agent = tx.find(Agent, event.agent_id)
    if agent and agent.launch_id == event.launch_id:
        set_status(router, tx, agent, event.status, event.at)
        troubles.follow(router, tx, agent, event.status, event.at)
        following.observed(tx, agent, event.status)
        if not agent.was_running and event.status.state != "starting":
            tx.update(Agent, agent.id, was_running=True)
        if agent.restart_after is not None:
            tx.after_commit(router.restart_changes.announce)
        if agent.waiting > 1 or queue.is_paused(agent):
            queue.advance(router, tx, agent.id)


@topic.consumes(terminal.Conversing)
def conversing(router: Router, tx: Transaction, event: terminal.Conversing) -> None:
    agent = tx.find(Agent, event.agent_id)
    if agent and agent.launch_id == event.launch_id:
        tx.update(Agent, agent.id, conversation=event.conversation)


@topic.consumes(terminal.Ended)
def ended(router: Router, tx: Transaction, event: terminal.Ended) -> None:
    agent = tx.find(Agent, event.agent_id)
    if not agent or agent.launch_id != event.launch_id:
        return
    # The terminal settles any paste before it reports the end, so an offer still out was not pasted.
    queue.retract_offer(router, tx, agent.id)
    tx.update(Agent, agent.id, launch_id=None, tmux_socket=None, pane=None)
    team.announce(router, tx, agent.id)
    meant = event.asked or event.quit
    feed.record(router, tx, "agent.stopped" if meant else "agent.died", agent, event.detail, at=event.at)
    asleep = event.asked and seams.sleeps(tx, agent)
    set_status(router, tx, agent, offline(following.ASLEEP if asleep else event.detail), event.at)
    troubles.follow(router, tx, agent, offline(event.detail), event.at)
    steering.cancel_all(router, tx, agent)
    router.outbox.add(tx, AskSettled(ask_id=None, agent_id=agent.id, outcome="agent_ended", at=event.at))
    router.outbox.add(tx, TokensRevoked(agent_id=agent.id, launch_id=event.launch_id))
    following.ended(router, tx, agent, event)
    if agent.restart_after is not None:
        tx.update(Agent, agent.id, restart_at=time.time() + agent.restart_after)
        tx.after_commit(router.restart_changes.announce)
    elif meant:
        tx.update(Agent, agent.id, was_running=False)
    else:
        report_dead(router, tx, agent, f"has ended. {event.detail}", event.at)


def report_dead(router: Router, tx: Transaction, agent: Agent, what: str, at: float) -> None:
    command = f"backline agent start {agent.name}" + " --resume" * bool(agent.conversation)
    text = f"{agent.name} {what} Start it again with `{command}`."
    router.outbox.add(
        tx, AlertRaised(key=f"dead_agent:{new_id()}", kind="dead_agent", agent_id=agent.id, text=text, at=at)
    )
