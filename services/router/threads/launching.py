"""The ways to a new thread: a launch, a delegated task, a fork and a side question."""

import time
from dataclasses import replace
from hashlib import sha256

from sqlmodel import col, select

from services.router import queue
from services.router.context import Router
from services.router.directory import calling_agent, options_of
from services.router.tables import Agent, Message, Turn
from services.router.threads import finding, handovers, laws, making, mentions, seams, worktrees
from services.router.threads.making import NewThread
from services.router.threads.tables import Thread
from shared.contracts import threads as contract
from shared.contracts.base import Call
from shared.contracts.threads import ThreadKind, ThreadLaunched
from shared.database import Transaction
from shared.errors import Invalid
from shared.topic import Topic

topic = Topic[Router]()

# A model that got no answer calls again with no key. So the same launch in the same turn is a repeat, for this long.
REPEAT_SECONDS = 600
UNKEYED = "same "
ASIDE = "This is a side question about that conversation. Answer it, and change nothing.\n\n"


@topic.handles(contract.LAUNCH_THREAD)
async def launch_thread(router: Router, request: contract.LaunchThread, call: Call) -> ThreadLaunched:
    return await _launch(router, request, call, "thread")


@topic.handles(contract.DELEGATE_TASK)
async def delegate_task(router: Router, request: contract.Delegate, call: Call) -> ThreadLaunched:
    return await _launch(router, contract.LaunchThread.model_validate(dict(request)), call, "task")


def _key(tx: Transaction, request: contract.LaunchThread, call: Call) -> str:
    if request.key or not call.agent_id:
        return f"{call.agent_id or queue.OWNER} {request.key or call.id}"
    turn = tx.find(Turn, call.agent_id)
    said = f"{call.agent_id} {turn and turn.answering} {request.model_dump_json()}"
    return UNKEYED + sha256(said.encode()).hexdigest()


async def _launch(router: Router, request: contract.LaunchThread, call: Call, kind: ThreadKind) -> ThreadLaunched:
    def locate(tx: Transaction) -> tuple[Agent | None, Agent | None, tuple[str, str], str]:
        caller = calling_agent(tx, call) if call.agent_id else None
        parent = finding.named_conversation(tx, request.parent, call) if request.parent else caller
        if parent:
            finding.check_reach(tx, parent, call)
        parent = None if parent and seams.is_bot(tx, parent.id) else parent
        if request.project:
            project = finding.named_project(tx, request.project)
            place = project.host_id, project.dir
        elif parent:
            place = finding.place_of(tx, parent)
        else:
            raise Invalid("Name a project: `backline project list` and the tool project_list show them.")
        if parent and place != finding.place_of(tx, parent):
            if request.subthread and kind == "thread":
                raise Invalid("A subthread stays in its parent's project; for another, set `subthread` to false.")
            parent = None
        return caller, parent if request.subthread else None, place, _key(tx, request, call)

    caller, parent, (host_id, checkout), key = await router.database.run(locate)
    made = await making.like(
        router, caller or parent, host_id, bound=bool(caller), folder=checkout,
        runtime=request.provider, model=request.model, mode=request.permission_mode,
    )  # fmt: skip
    title = making.title_from(request.title or request.prompt)
    parent_id, reports = parent.id if parent else None, request.report and bool(caller)
    new = NewThread(made, key, title, checkout, kind, request.prompt, parent_id, reports)
    return await _start(router, new, request.prompt, request.worktree)


@topic.handles(contract.FORK_THREAD)
async def fork_thread(router: Router, request: contract.Fork, call: Call) -> ThreadLaunched:
    source, thread = await router.database.run(lambda tx: _source(tx, request.id, call))
    made = await making.like(router, source, source.host_id, bound=False)
    title = making.title_from(request.title or f"Fork of {thread.title if thread else source.name}")
    checkout, parent_id = (thread.checkout, thread.parent_id) if thread else (source.dir, None)
    new = NewThread(made, f"{queue.OWNER} {request.key or call.id}", title, checkout, parent_id=parent_id)
    # A worktree is removed with its thread, so a fork never shares one.
    branch = thread.branch if thread else None
    return await _start(router, new, request.prompt, request.worktree or bool(branch), source, branch)


@topic.handles(contract.ASK_ASIDE)
async def ask_aside(router: Router, request: contract.SayToThread, call: Call) -> ThreadLaunched:
    if not request.text.strip():
        raise Invalid("The question is empty; give some text.")
    source, _ = await router.database.run(lambda tx: _source(tx, request.id, call))
    mode = min(options_of(source).permission_mode or "ask", "ask", key=laws.width)
    made = await making.like(router, source, source.host_id, bound=False, mode=mode)
    new = NewThread(made, f"{queue.OWNER} {request.key or call.id}", f"Aside to {source.name}", source.dir, "aside")
    return await _start(router, new, ASIDE + request.text, False, source)


def _source(tx: Transaction, name: str, call: Call) -> tuple[Agent, Thread | None]:
    agent = finding.named_conversation(tx, name, call)
    return agent, tx.find(Thread, agent.id)


async def _start(
    router: Router,
    new: NewThread,
    prompt: str | None,
    in_worktree: bool,
    source: Agent | None = None,
    base: str | None = None,
) -> ThreadLaunched:
    """One transaction holds the thread and its first message. Its worktree is made as it starts."""

    def record(tx: Transaction) -> ThreadLaunched:
        since = time.time() - REPEAT_SECONDS if new.key.startswith(UNKEYED) else 0
        if earlier := tx.first(select(Thread).where(Thread.key == new.key, Thread.created_at > since)):
            first = tx.first(select(Message).where(Message.agent_id == earlier.agent_id).order_by(col(Message.seq)))
            view = finding.thread_view(tx, earlier.agent_id)
            return ThreadLaunched(**dict(view), new=False, message_id=first.id if first else None)
        launcher = new.making.maker
        draft = None if prompt is None else making.first_draft(tx, launcher, prompt)
        agent = making.record_thread(router, tx, new)
        if source:
            handovers.hand_over(tx, source, agent.id, new.key)
        if draft:
            named = mentions.prepare(tx, agent, draft)
            queue.enqueue(router, tx, agent, draft, launcher.name if launcher else queue.OWNER)
            mentions.follow_up(router, tx, agent, draft, named)
        return ThreadLaunched(
            **dict(finding.thread_view(tx, agent.id)), new=True, message_id=draft.id if draft else None
        )

    new = replace(new, copy_of=source.id if source else None)
    if in_worktree:
        planned = await worktrees.plan(
            router, new.making.host_id, new.checkout, new.title, new.making.id, base or "HEAD"
        )
        new = replace(new, worktree=planned)
    return await router.database.run(record)
