"""What a mention that is being typed could name."""

import heapq
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from sqlmodel import col, select

from services.router.context import Router
from services.router.rooms.directory import all_rooms
from services.router.rooms.tables import Post
from services.router.tables import Agent
from services.router.threads import finding, laws, preparing
from services.router.threads.bots import BOTS
from services.router.threads.tables import Project, Sleeper, Thread
from services.router.threads.words import closeness
from shared.contracts.base import Call, Page
from shared.contracts.threads import COMPLETE_MENTION, Complete, Completion
from shared.database import Transaction
from shared.errors import Problem
from shared.topic import Topic

topic = Topic[Router]()

KINDS = {"@": "bot", ">": "thread", "%": "project", "#": "room"}


class Candidate(NamedTuple):
    id: str
    name: str
    title: str
    summary: str
    near: bool
    """It is in the same project, or is a room that the agent is in."""
    lively: bool
    active_at: float


def _candidates(tx: Transaction, sigil: str, writing_to: Agent | None) -> Iterator[Candidate]:
    here = finding.place_of(tx, writing_to) if writing_to else None
    if sigil == "@":
        for bot in tx.all(BOTS):
            row = tx.get(Sleeper, bot.id)
            yield Candidate(bot.id, bot.name, bot.name, row.summary or "", False, bool(bot.launch_id), row.active_at)
    elif sigil == ">":
        columns = (Agent.id, Agent.name, Thread.title, Sleeper.summary, Agent.host_id, Thread.checkout)
        lively = col(Thread.pinned) | col(Agent.launch_id).is_not(None)
        query = finding.LIVE.with_only_columns(*map(col, columns), lively, col(Sleeper.active_at))
        for agent_id, name, title, summary, host_id, checkout, is_lively, at in tx.execute(query):
            yield Candidate(agent_id, name, title, summary or "", (host_id, checkout) == here, is_lively, at)
    elif sigil == "%":
        for each in tx.all(select(Project)):
            summary, near = finding.project_view(tx, each).summary, (each.host_id, each.dir) == here
            yield Candidate(each.id, each.slug, each.name, summary or each.dir, near, bool(summary), each.created_at)
    else:
        rooms = [room for room in all_rooms(tx) if not room.direct]
        slugs = [room.slug for room in rooms]
        for room in rooms:
            last = tx.first(select(Post).where(Post.room_id == room.id).order_by(col(Post.seq).desc()).limit(1))
            name = room.slug if slugs.count(room.slug) == 1 and not room.slug.isdigit() else room.id
            near = bool(writing_to and writing_to.id in room.members.split())
            summary = laws.one_line(last.text, 200) if last else ""
            yield Candidate(room.id, name, room.name, summary, near, False, last.at if last else 0)


@topic.handles(COMPLETE_MENTION)
async def complete(router: Router, request: Complete, call: Call) -> Page[Completion]:
    sigil, query = request.q[0], request.q[1:]

    def read(tx: Transaction) -> list[Candidate]:
        agent = finding.named_conversation(tx, request.agent, call) if request.agent else None
        return [each for each in _candidates(tx, sigil, agent) if not agent or each.id != agent.id]

    found = await router.database.run(read)
    if sigil == "@":
        with suppress(Problem):  # A menu without these summaries is better than none.
            personas = await preparing.personas(router, [each.id for each in found if not each.summary])
            lines = {agent_id: each.persona.partition("\n")[0] for agent_id, each in personas.items()}
            found = [each._replace(summary=lines.get(each.id, each.summary)) for each in found]
    ranked = (
        ((rank, not each.near, not each.lively, -each.active_at), each)
        for each in found
        if (rank := closeness(query, each.name, each.title, each.summary)) is not None
    )
    items = [
        Completion.model_validate(each._asdict() | {"kind": KINDS[sigil], "text": sigil + each.name})
        for _, each in heapq.nsmallest(request.limit, ranked)
    ]
    return Page(items=items)
