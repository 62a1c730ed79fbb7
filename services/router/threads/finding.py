"""Finding threads and projects, who may reach them, and showing them."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, cast

from sqlmodel import col, select

from services.router import queue
from services.router.directory import calling_agent, find_agent, options_of, status_of
from services.router.rooms.directory import slug
from services.router.tables import Agent, Entry, Host, Turn
from services.router.threads import laws, seams
from services.router.threads.tables import Project, Reader, Sleeper, Thread
from shared.contracts.agents import SELF
from shared.contracts.base import Call, moment
from shared.contracts.threads import ProjectView, ThreadKind, ThreadState, ThreadView
from shared.database import Transaction
from shared.errors import NotAllowed, NotFound, nearest

THREADS = (
    select(Thread).join(Sleeper, col(Sleeper.agent_id) == Thread.agent_id).join(Agent, col(Agent.id) == Thread.agent_id)
)
LIVE = THREADS.where(~col(Sleeper.archived))
# All that may be working. The rest, of which there can be many, need no look.
STIRRING = LIVE.where(col(Agent.launch_id).is_not(None) | col(Sleeper.wanted))


def named_conversation(tx: Transaction, name: str, call: Call) -> Agent:
    """Any agent, by its id or its name."""
    name = name.lstrip(">")
    if agent := calling_agent(tx, call) if name == SELF else tx.find(Agent, name) or find_agent(tx, name.lstrip("@")):
        return agent
    near = nearest(name, tx.execute(LIVE.with_only_columns(col(Agent.name))).scalars())
    raise NotFound(f"There is no thread {name!r}." + f" The nearest: {', '.join(near)}." * bool(near))


def named_thread(tx: Transaction, name: str, call: Call) -> Agent:
    agent = named_conversation(tx, name, call)
    if not seams.is_thread(tx, agent.id):
        raise NotFound(f"{agent.name} is not a thread; use the `agent` or `bot` commands for it.")
    check_reach(tx, agent, call)
    return agent


def makers_of(tx: Transaction, agent_id: str) -> list[str]:
    sleeper = tx.find(Sleeper, agent_id)
    return [sleeper.maker_id, *makers_of(tx, sleeper.maker_id)] if sleeper and sleeper.maker_id else []


def place_of(tx: Transaction, agent: Agent) -> tuple[str, str]:
    """Its host, and its project's folder."""
    thread = tx.find(Thread, agent.id)
    return agent.host_id, thread.checkout if thread else agent.dir


def reaches(tx: Transaction, agent: Agent, call: Call) -> bool:
    """A bot reaches every thread. Another agent reaches its project's, and those that it launched."""
    if call.agent_id in (None, agent.id):
        return True
    caller = calling_agent(tx, call)
    return seams.is_thread(tx, agent.id) and (
        seams.is_bot(tx, caller.id)
        or place_of(tx, caller) == place_of(tx, agent)
        or caller.id in makers_of(tx, agent.id)
    )


def check_reach(tx: Transaction, agent: Agent, call: Call, reading: bool = False) -> None:
    if not reaches(tx, agent, call) and not (reading and tx.find(Reader, f"{call.agent_id} {agent.id}")):
        raise NotAllowed(f"{agent.name} is not a thread within your reach; ask the owner.")


def named_project(tx: Transaction, name: str) -> Project:
    if project := tx.find(Project, name) or tx.first(select(Project).where(Project.slug == slug(name))):
        return project
    if near := nearest(name, tx.execute(select(Project.slug)).scalars()):
        raise NotFound(f"There is no project {name!r}. The nearest: {', '.join(near)}.")
    raise NotFound(f"There is no project {name!r}; add one with `backline project add`, or the tool project_create.")


def project_at(tx: Transaction, host_id: str, folder: str) -> Project | None:
    return tx.first(select(Project).where(Project.host_id == host_id, Project.dir == folder))


def project_view(tx: Transaction, project: Project) -> ProjectView:
    newest = (
        LIVE.with_only_columns(col(Thread.title), col(Sleeper.summary))
        .where(col(Agent.host_id) == project.host_id, col(Thread.checkout) == project.dir)
        .order_by(col(Sleeper.active_at).desc())
    )
    news = [laws.one_line(": ".join(filter(None, row)), 100) for row in tx.execute(newest.limit(3))]
    host = tx.find(Host, project.host_id)
    facts = {field: getattr(project, field) for field in ("id", "name", "slug", "dir")}
    return ProjectView(**facts, host=host.name if host else project.host_id, summary="; ".join(news))


def in_a_turn(tx: Transaction, agent: Agent) -> bool:
    if not agent.launch_id:
        return False
    if (turn := tx.find(Turn, agent.id)) and turn.answering is not None:
        return True
    # The news of a delivery can be ahead of the note of its prompt.
    thread = tx.find(Thread, agent.id)
    last = tx.first(queue.BY_ID, id=thread.last_message_id) if thread else None
    return bool(last and last.outcome == "delivered" and not tx.first(select(Entry).where(Entry.ref == last.id)))


def is_working(tx: Transaction, agent: Agent) -> bool:
    sleeper = tx.get(Sleeper, agent.id)
    return not sleeper.archived and (sleeper.wanted or bool(agent.offered_id) or in_a_turn(tx, agent))


def working_threads(tx: Transaction) -> list[Thread]:
    return [thread for thread in tx.all(STIRRING) if is_working(tx, tx.get(Agent, thread.agent_id))]


def state_of(tx: Transaction, agent: Agent) -> ThreadState:
    sleeper = tx.get(Sleeper, agent.id)
    if sleeper.crashed:
        return "crashed"
    if status_of(agent).state == "waiting_for_human":
        return "waiting_for_human"
    if in_a_turn(tx, agent):
        return "working"
    return "queued" if agent.waiting else cast(ThreadState, sleeper.ending or "new")


def thread_views(tx: Transaction, threads: Sequence[Thread]) -> list[ThreadView]:
    parent = col(Thread.parent_id)
    children = LIVE.with_only_columns(parent).where(parent.in_([thread.agent_id for thread in threads]))
    subthreads = Counter(tx.execute(children).scalars())
    projects = {(project.host_id, project.dir): project.slug for project in tx.all(select(Project))}

    def view(thread: Thread) -> ThreadView:
        agent, sleeper = tx.get(Agent, thread.agent_id), tx.get(Sleeper, thread.agent_id)
        launcher = tx.find(Agent, sleeper.maker_id) if sleeper.maker_id else None
        above = tx.find(Agent, thread.parent_id) if thread.parent_id else None
        shelved = above and seams.is_archived(tx, above.id)
        options = options_of(agent)
        facts: dict[str, Any] = {field: getattr(agent, field) for field in ("id", "name", "dir", "runtime")}
        facts |= {field: getattr(thread, field) for field in ("title", "branch", "merged", "pinned")}
        return ThreadView(
            **facts,
            kind=cast(ThreadKind, thread.kind),
            state=state_of(tx, agent),
            summary=sleeper.summary,
            project=projects.get((agent.host_id, thread.checkout)),
            model=options.model,
            permission_mode=options.permission_mode or "ask",
            running=bool(agent.launch_id),
            launcher=launcher.name if launcher else None,
            parent=above.name if above and not shelved else None,
            subthreads=subthreads[agent.id],
            report=bool(launcher) and thread.reports and thread.streak < laws.MAX_STREAK,
            archived=sleeper.archived,
            active_at=moment(sleeper.active_at),
        )

    return [*map(view, threads)]


def thread_view(tx: Transaction, agent_id: str) -> ThreadView:
    if not (thread := tx.find(Thread, agent_id)):
        raise NotFound("That thread has just been deleted.")
    return thread_views(tx, [thread])[0]
