"""What the person's mentions name, and what follows from them."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field

from sqlmodel import col, select

from services.router import queue
from services.router.context import Router
from services.router.rooms.directory import all_rooms, find_room
from services.router.rooms.posting import post
from services.router.rooms.tables import Room
from services.router.tables import Agent
from services.router.threads import finding, handovers
from services.router.threads.tables import Bot, Project, Thread
from services.router.threads.words import Word, mentions_in
from shared.contracts.base import Call
from shared.database import Transaction
from shared.ids import new_id


@dataclass
class Named:
    bots: list[Agent] = field(default_factory=list)
    threads: list[Agent] = field(default_factory=list)
    projects: list[Project] = field(default_factory=list)
    rooms: list[Room] = field(default_factory=list)


def resolve(tx: Transaction, words: Iterable[Word]) -> Named:
    """Each kind is read once, however many words there are."""
    names: dict[str, dict[str, None]] = {}
    for word in words:
        names.setdefault(word.sigil, {})[word.name] = None
    named = Named()
    for sigil, table, found in (("@", Bot, named.bots), (">", Thread, named.threads)):
        if sigil in names:
            query = select(Agent.name_key, Agent.id).join(table, col(table.agent_id) == Agent.id)
            ids = {row.name_key: row.id for row in tx.execute(query)}
            found += [tx.get(Agent, ids[name]) for name in names[sigil] if name in ids]
    if "%" in names:
        named.projects = [each for each in tx.all(select(Project)) if {each.slug, each.id} & names["%"].keys()]
    if "#" in names:
        known = {name for room in all_rooms(tx) if not room.direct for name in (room.slug, room.id)}
        rooms = filter(None, (find_room(tx, name) for name in names["#"] if name in known))
        named.rooms = list({room.id: room for room in rooms}.values())
    return named


def _references(tx: Transaction, named: Named, reader: Agent, *first: str) -> str:
    def quote(text: str | None) -> str:
        return json.dumps(text or "none yet", ensure_ascii=False)

    lines = [*first]
    lines += [f"The bot {bot.name} has been sent this message too." for bot in named.bots if bot.id != reader.id]
    for agent in named.threads:
        view = finding.thread_view(tx, agent.id)
        lines.append(
            f">{view.name}: the thread {quote(view.title)}, id {view.id}, in the project {view.project or view.dir}. "
            f"thread_read reads it. Its last reply began: {quote(view.summary)}"
        )
    for project in named.projects:
        summary = finding.project_view(tx, project).summary
        lines.append(f"%{project.slug}: a project, id {project.id}, in {project.dir}. Its news: {quote(summary)}")
    lines += [f"#{room.slug}: a room, id {room.id}, where this message has been posted." for room in named.rooms]
    body = handovers.quoted("\n".join(lines))
    return f"\n\n<references>\n{body}\n</references>" if lines else ""


def prepare(tx: Transaction, agent: Agent, draft: queue.Draft) -> Named | None:
    """Adds the references to a draft of the person's."""
    if draft.sender != queue.OWNER or not (words := list(mentions_in(draft.text))):
        return None
    named = resolve(tx, words)
    draft.references = _references(tx, named, agent)
    return named


def follow_up(router: Router, tx: Transaction, agent: Agent, draft: queue.Draft, named: Named | None) -> None:
    """In the transaction that first stores the message, so that a resend wakes nobody twice."""
    if not named:
        return
    bots = [bot for bot in named.bots if bot.id != agent.id]
    for reader in (agent, *bots):
        for thread in named.threads:
            handovers.let_read(tx, reader.id, thread.id)
    for bot in bots:
        handovers.let_read(tx, bot.id, agent.id)
        where = (
            f"The owner mentioned you in their conversation with {agent.name} ({agent.id}). "
            "You can read it with thread_read, and answer there with thread_send."
        )
        copy = queue.Draft(new_id(), queue.OWNER, f"{draft.id} @{bot.id}", draft.text)
        copy.references = _references(tx, named, bot, where)
        queue.enqueue(router, tx, bot, copy, queue.OWNER)
    for room in named.rooms:
        post(router, tx, room, Call(), draft.text, f"{draft.id} #{room.id}")
