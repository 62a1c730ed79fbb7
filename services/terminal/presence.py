"""This host's processes and paths, for the ledger."""

import asyncio
import os
import re
from pathlib import Path

from services.terminal.context import Terminal
from services.terminal.processes import calling_at_exit
from services.terminal.reminders import RUNTIMES_WITH_THE_HOOK
from services.terminal.tables import Launch
from shared import processes
from shared.contracts import presence as contract
from shared.contracts.base import Call
from shared.contracts.terminal import OneLaunch
from shared.errors import Invalid, NotFound
from shared.topic import Topic
from shared.waiting import wait_for

topic = Topic[Terminal]()

MAX_PLACES = 1000
_CHOICE = re.compile(r"\{([^{},]*,[^{}]*)\}")
_WILDCARD = re.compile(r"[*?]|\[[^\[\]]+\]")


def runs(process: contract.Process) -> bool | None:
    if process.boot != processes.boot():
        return False
    if process.namespace != processes.namespace():
        return None
    try:
        return processes.started(process.pid) == process.started
    except PermissionError:
        return None


@topic.handles(contract.SEE_PROCESS)
async def see_process(terminal: Terminal, request: contract.Process, call: Call) -> contract.Seen:
    return contract.Seen(running=runs(request))


@topic.handles(contract.AWAIT_EXIT)
async def await_exit(terminal: Terminal, request: contract.Process, call: Call) -> contract.Seen:
    """The ledger keeps asking, so this host has nothing to remember across a restart."""
    exited = asyncio.Event()
    with calling_at_exit(request.pid, exited.set):
        if runs(request) is not False:  # After the watch began, in case the pid had passed to another.
            await wait_for(exited, contract.EXIT_WAIT_SECONDS)
    return contract.Seen(running=runs(request))


@topic.handles(contract.DESCRIBE_LAUNCH)
async def describe_launch(terminal: Terminal, request: OneLaunch, call: Call) -> contract.LaunchFacts:
    if not (launch := await terminal.database.run(lambda tx: tx.find(Launch, request.launch_id))):
        raise NotFound("That launch has ended.")
    return contract.LaunchFacts(
        pid=launch.pid,
        conversation=launch.conversation,
        worktree=await asyncio.to_thread(_worktree, launch.dir),
        resumed=launch.resumed,
        reminded_by_hook=launch.runtime in RUNTIMES_WITH_THE_HOOK,
    )


@topic.handles(contract.RESOLVE_PATHS)
async def resolve_paths(terminal: Terminal, request: contract.Resolve, call: Call) -> contract.Places:
    return await asyncio.to_thread(resolve, request.dir, request.paths)


def resolve(folder: str, typed: list[str]) -> contract.Places:
    folder = os.path.realpath(folder)
    pending, places = typed[::-1], list[contract.Place]()
    while pending:
        if len(pending) + len(places) > MAX_PLACES:
            raise Invalid(f"Those paths spell out more than {MAX_PLACES:,}; name a folder, or use `*`.")
        path = pending.pop()
        if (choice := _CHOICE.search(path)) and not os.path.lexists(Path(folder, path)):
            pending += [path[: choice.start()] + each + path[choice.end() :] for each in choice[1].split(",")][::-1]
        else:
            places.append(_place(folder, path))
    return contract.Places(items=places, dir=folder, worktree=_worktree(folder))


def _place(folder: str, typed: str) -> contract.Place:
    # os.path's functions give up quietly on a loop of links or a folder that cannot be entered. Path's raise.
    path = os.path.realpath(Path(folder, os.path.expanduser(typed)))  # noqa: PTH111
    if typed.endswith("/") or os.path.isdir(path):  # noqa: PTH112
        path = f"{path.rstrip('/')}/**"
    base = Path("/")
    for part in Path(path).parts[1:]:
        if _WILDCARD.search(part) and not os.path.lexists(base / part):  # `app/[id]` may be a real folder.
            break
        base /= part
    return contract.Place(path=path, base=str(base), worktree=_worktree(str(base)))


def _worktree(path: str) -> str | None:
    return next((str(each) for each in (Path(path), *Path(path).parents) if os.path.lexists(each / ".git")), None)
