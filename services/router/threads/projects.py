"""The registered folders. An agent adds one only with the person's yes."""

import asyncio
import time
from contextlib import suppress
from functools import partial
from pathlib import PurePosixPath

from sqlmodel import col, select

from services.router import queue
from services.router.context import Router
from services.router.directory import calling_agent
from services.router.hosts import choose_host, discover
from services.router.rooms.directory import slug
from services.router.tables import Agent
from services.router.threads import finding, making, reporting
from services.router.threads.tables import Project, ProjectLeave, ProjectRequest
from shared.contracts import threads as contract
from shared.contracts.asks import AskAnswered, Asked, AskPerson
from shared.contracts.base import Call, Page, Paged
from shared.contracts.bots import FIND_FOLDER, FindFolder
from shared.contracts.threads import ProjectCreated, ProjectView
from shared.database import Transaction
from shared.errors import Conflict, Problem, QueueFull, TryLater
from shared.ids import new_id
from shared.topic import Topic

topic = Topic[Router]()

MAX_OPEN_REQUESTS = 10
ASKED = "The owner has been asked. End your turn: their answer comes as a message."


@topic.handles(contract.LIST_PROJECTS)
async def list_projects(router: Router, request: Paged, call: Call) -> Page[ProjectView]:
    def read(tx: Transaction) -> Page[ProjectView]:
        start, query = request.position() or 0, select(Project).order_by(col(Project.created_at), Project.id)
        rows = tx.all(query.offset(start).limit(request.limit + 1))
        items = [finding.project_view(tx, row) for row in rows[: request.limit]]
        return Page(items=items, next=str(start + request.limit) if len(rows) > request.limit else None)

    return await router.database.run(read)


def _add(tx: Transaction, host_id: str, folder: str, name: str | None, strict: bool = False) -> ProjectCreated:
    """With `strict`, a name that is taken is refused instead of numbered."""

    def is_free(wanted: str) -> bool:
        return not tx.first(select(Project).where(Project.slug == wanted))

    if known := finding.project_at(tx, host_id, folder):
        return ProjectCreated(id=known.id, outcome="exists", project=finding.project_view(tx, known))
    if strict and name and not is_free(slug(name)):
        raise Conflict(f"Another project is named {slug(name)}; choose another name.")
    project_id, name = new_id(), name or PurePosixPath(folder).name or folder
    free = making.numbered(slug(name) or "project", is_free)
    tx.insert(Project, id=project_id, name=name, slug=free, host_id=host_id, dir=folder, created_at=time.time())
    return ProjectCreated(id=project_id, outcome="added", project=finding.project_view(tx, tx.get(Project, project_id)))


@topic.handles(contract.ADD_PROJECT)
async def add_project(router: Router, request: contract.AddProject, call: Call) -> ProjectCreated:
    host_id = await choose_host(router, request.host, request.caller_host)
    found = await discover(router, host_id, request.path)
    return await router.database.run(lambda tx: _add(tx, host_id, found.dir, request.name, strict=True))


@topic.handles(contract.REMOVE_PROJECT)
async def remove_project(router: Router, request: contract.OneProject, call: Call) -> ProjectView:
    def remove(tx: Transaction) -> ProjectView:
        view = finding.project_view(tx, finding.named_project(tx, request.project))
        tx.delete(Project, view.id)
        return view

    return await router.database.run(remove)


def _conversation(agent: Agent) -> str:
    """An agent with only an inbox has one conversation, with no id."""
    return agent.conversation or agent.launch_id or ""


@topic.handles(contract.CREATE_PROJECT)
async def create_project(router: Router, request: contract.CreateProject, call: Call) -> ProjectCreated:
    def ask(tx: Transaction) -> ProjectCreated | None:
        agent = calling_agent(tx, call)
        if finding.project_at(tx, host_id, folder):
            return _add(tx, host_id, folder, request.name)
        if (leave := tx.find(ProjectLeave, agent.id)) and leave.conversation == _conversation(agent):
            return None
        waiting = tx.all(select(ProjectRequest).where(ProjectRequest.agent_id == agent.id))
        if earlier := next((each for each in waiting if each.dir == folder), None):
            return ProjectCreated(id=earlier.id, outcome="asked", note=ASKED)
        if len(waiting) >= MAX_OPEN_REQUESTS:
            raise QueueFull(f"The owner has {len(waiting)} of your projects to answer; wait for them.")
        ask_id, text = new_id(), f"New project {request.name or PurePosixPath(folder).name}\nFolder: {folder}"
        facts = {"agent_id": agent.id, "host_id": host_id, "dir": folder, "name": request.name}
        tx.insert(ProjectRequest, id=ask_id, approved=False, **facts)
        asked = Asked(kind="permission", text=text, options=[], choices=["approve", "approve_for_conversation", "deny"])
        router.outbox.add(
            tx, AskPerson(ask_id=ask_id, agent_id=agent.id, asked=asked, answer_to="router", at=time.time())
        )
        reporting.asked(router, tx, agent.id, text)
        return ProjectCreated(id=ask_id, outcome="asked", note=ASKED)

    if call.agent_id:
        host_id = (await router.database.run(lambda tx: calling_agent(tx, call))).host_id
        folder = (await router.bus.call(FIND_FOLDER, FindFolder(path=request.path), host_id)).dir
        if answer := await router.database.run(ask):
            await router.outbox.drained("notify")
            return answer
    else:
        host_id = await choose_host(router)
    made = await router.bus.call(FIND_FOLDER, FindFolder(path=request.path, make=True), host_id)
    return await router.database.run(lambda tx: _add(tx, host_id, made.dir, request.name))


@topic.consumes(AskAnswered)
def answered(router: Router, tx: Transaction, event: AskAnswered) -> None:
    if not (wanted := tx.find(ProjectRequest, event.ask_id)) or wanted.approved:
        return
    if event.choice not in ("approve", "approve_for_conversation"):
        _close(router, tx, wanted, f"The owner declined the project in {wanted.dir}. Nothing was made.")
        return
    if event.choice == "approve_for_conversation":
        tx.put(ProjectLeave, wanted.agent_id, conversation=_conversation(tx.get(Agent, wanted.agent_id)))
    tx.update(ProjectRequest, wanted.id, approved=True)
    tx.after_commit(lambda: router.spawn(_make(router, wanted)))


def _close(router: Router, tx: Transaction, wanted: ProjectRequest, text: str) -> None:
    if tx.find(ProjectRequest, wanted.id):
        tx.delete(ProjectRequest, wanted.id)
        queue.notify_agent(router, tx, wanted.agent_id, text)


async def _make(router: Router, wanted: ProjectRequest) -> None:
    def add(tx: Transaction) -> None:
        project = tx.get(Project, _add(tx, wanted.host_id, wanted.dir, wanted.name).id)
        _close(router, tx, wanted, f"The owner has added the project {project.slug} ({project.id}), in {project.dir}.")

    def fail(problem: Problem, tx: Transaction) -> None:
        _close(router, tx, wanted, f"The owner approved the project, but it could not be made. {problem}")

    while True:
        with suppress(TryLater):
            try:
                await router.bus.call(FIND_FOLDER, FindFolder(path=wanted.dir, make=True), wanted.host_id)
            except TryLater:
                raise
            except Problem as problem:
                return await router.database.run(partial(fail, problem))
            return await router.database.run(add)
        await asyncio.sleep(2)


@topic.at_start
async def finish_approved(router: Router) -> None:
    for wanted in await router.database.run(lambda tx: tx.all(select(ProjectRequest).where(ProjectRequest.approved))):
        router.spawn(_make(router, wanted))
