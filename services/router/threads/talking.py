"""Listing, reading, writing to, waiting for and interrupting threads."""

import time
from typing import cast

from sqlmodel import col, select

from services.router import controls, feed, send
from services.router.context import Router
from services.router.directory import calling_agent, live_statuses
from services.router.replies import LOOK_SECONDS
from services.router.tables import Agent, Entry
from services.router.threads import finding, handovers, laws, seams
from services.router.threads.tables import Sleeper, Thread
from shared.contracts import threads as contract
from shared.contracts import timeline
from shared.contracts.agents import OneAgent
from shared.contracts.base import Call, Page, moment
from shared.contracts.messages import Receipt, Send
from shared.contracts.threads import ThreadView
from shared.database import Transaction
from shared.errors import Conflict
from shared.topic import Topic

topic = Topic[Router]()

# CLIs refuse a much larger result from a tool.
PAGE_CHARACTERS = 60_000


@topic.handles(contract.LIST_THREADS)
async def list_threads(router: Router, request: contract.ListThreads, call: Call) -> Page[ThreadView]:
    def read(tx: Transaction) -> Page[ThreadView]:
        query = finding.THREADS.where(Sleeper.archived == request.archived, ~col(Sleeper.removing))
        if request.project:
            project = finding.named_project(tx, request.project)
            query = query.where(Agent.host_id == project.host_id, Thread.checkout == project.dir)
        if call.agent_id and not seams.is_bot(tx, call.agent_id):
            host_id, checkout = finding.place_of(tx, calling_agent(tx, call))
            here = (col(Agent.host_id) == host_id) & (col(Thread.checkout) == checkout)
            query = query.where(here | (col(Sleeper.maker_id) == call.agent_id))
        start, order = request.position() or 0, (col(Thread.pinned).desc(), col(Thread.created_at).desc())
        rows = tx.all(query.order_by(*order, Thread.agent_id).offset(start).limit(request.limit + 1))
        following = str(start + request.limit) if len(rows) > request.limit else None
        return Page(items=finding.thread_views(tx, rows[: request.limit]), next=following)

    return await router.database.run(read)


@topic.handles(contract.READ_THREAD)
async def read_thread(router: Router, request: contract.ReadThread, call: Call) -> contract.Conversation:
    def read(tx: Transaction) -> contract.Conversation:
        agent = finding.named_conversation(tx, request.id, call)
        finding.check_reach(tx, agent, call, reading=True)
        # Not its tool calls: a bot's would show what it keeps in its memory.
        kinds = col(Entry.kind).in_([*handovers.SAID, "no_reply", "ask", "answer"])
        query = select(Entry).where(Entry.agent_id == agent.id, kinds).order_by(col(Entry.id).desc())
        query = query if request.before is None else query.where(Entry.id < request.before)
        items, size = list[timeline.Entry](), 0
        for row in tx.all(query.limit(request.limit)):
            if (size := size + len(row.text)) > PAGE_CHARACTERS and items:
                break
            kind = cast(timeline.EntryKind, row.kind)
            items.append(timeline.Entry(id=row.id, at=moment(row.at), kind=kind, text=row.text, ref=row.ref))
        thread = finding.thread_view(tx, agent.id) if seams.is_thread(tx, agent.id) else None
        return contract.Conversation(id=agent.id, name=agent.name, thread=thread, items=items[::-1])

    return await router.database.run(read)


@topic.handles(contract.SEND_TO_THREAD)
async def send_to_thread(router: Router, request: contract.SayToThread, call: Call) -> Receipt:
    """Any agent may write to any other, so this also answers one that is no thread."""

    def find(tx: Transaction) -> Agent:
        agent = finding.named_conversation(tx, request.id, call)
        if seams.is_archived(tx, agent.id):
            raise Conflict(
                f"{agent.name} is archived; restore it first, with `backline thread unarchive {agent.name}`."
            )
        return agent

    agent = await router.database.run(find)
    return await send.send(router, Send(to=agent.name, text=request.text, key=request.key), call)


@topic.handles(contract.AWAIT_THREAD)
async def await_thread(router: Router, request: contract.AwaitThread, call: Call) -> contract.Awaited:
    def read(tx: Transaction) -> contract.Awaited:
        view = finding.thread_view(tx, known.id)
        replies = select(Entry).where(Entry.agent_id == known.id, Entry.kind == "reply").order_by(col(Entry.id).desc())
        reply = tx.first(replies.limit(1)) if view.state == "completed" else None
        return contract.Awaited(
            **dict(view),
            timed_out=view.state in ("queued", "working") and not view.archived,
            reply=laws.cut(reply.text, PAGE_CHARACTERS) if reply else None,
        )

    known = await router.database.run(lambda tx: finding.named_thread(tx, request.id, call))
    if known.id == call.agent_id:
        raise Conflict("You cannot wait for yourself; end your turn.")
    deadline = time.monotonic() + request.wait
    while True:
        seconds = min(LOOK_SECONDS, deadline - time.monotonic())
        found = await feed.until(router, read, lambda found: not found.timed_out, seconds, router.timeline_changes)
        if not found.timed_out or time.monotonic() >= deadline:
            return found
        if agent := await router.database.run(lambda tx: tx.find(Agent, known.id)):
            await live_statuses(router, [agent])  # Only a look finds a turn that was ended by Esc.


@topic.handles(contract.INTERRUPT_THREAD)
async def interrupt_thread(router: Router, request: contract.OneThread, call: Call) -> contract.ThreadInterrupted:
    def find(tx: Transaction) -> Agent:
        agent = finding.named_thread(tx, request.id, call)
        if call.agent_id and call.agent_id == tx.get(Sleeper, agent.id).maker_id:
            tx.update(Thread, agent.id, hushed=True)  # First, since the turn's end may be heard before the answer.
        return agent

    agent, done = await router.database.run(find), False
    try:
        if agent.launch_id:
            done = (await controls.interrupt_agent(router, OneAgent(name=agent.name), call)).interrupted
    finally:
        if not done:
            await router.database.run(lambda tx: tx.update(Thread, agent.id, hushed=False))
    view = await router.database.run(lambda tx: finding.thread_view(tx, agent.id))
    return contract.ThreadInterrupted(**dict(view), interrupted=done)
