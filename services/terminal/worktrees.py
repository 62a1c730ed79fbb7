"""Git worktrees, made for agents and removed only when that loses nothing."""

import asyncio
import fcntl
import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sqlmodel import col, select

from services.terminal import launches
from services.terminal.context import Terminal
from services.terminal.tables import Launch
from shared import secrets
from shared.contracts import swarms as contract
from shared.contracts.base import Call, Nothing
from shared.contracts.swarms import NewWorktree, PlanWorktree, Unsaved, Worktree
from shared.contracts.terminal import End
from shared.errors import Conflict, Invalid, TryLater
from shared.topic import Topic

topic = Topic[Terminal]()

HALF_MADE = "Backline has not finished making it"
PATIENCE_SECONDS = 100
# Ignored files that a tool makes again by itself. So are folders that hold a CACHEDIR.TAG.
REMADE = ("__pycache__", "node_modules", ".DS_Store")
_ELSEWHERE = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")


def _git(folder: str, *words: str, holding: int | None = None) -> str:
    environment = {name: value for name, value in secrets.without_secrets().items() if name not in _ELSEWHERE}
    try:
        done = subprocess.run(
            # Without that option, a look at the status could make a member's commit fail on the index's lock.
            ["git", "--no-optional-locks", "-C", folder, *words],
            stdin=subprocess.DEVNULL, capture_output=True, env=environment, pass_fds=[holding] if holding else [],
        )  # fmt: skip
    except FileNotFoundError:
        raise Conflict("`git` is not on the hub's PATH; install it.") from None
    if done.returncode:
        said = " ".join(done.stderr.decode(errors="replace").split())[-400:].rstrip(".") or f"status {done.returncode}"
        raise Conflict(f"`git {words[0]}` failed in {folder}: {said}.")
    return done.stdout.decode(errors="replace").rstrip("\n")


def _commit(folder: str, revision: str) -> str | None:
    with suppress(Conflict):
        return _git(folder, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")
    return None


@contextmanager
def _alone(terminal: Terminal, worktree: Worktree) -> Iterator[int]:
    """git inherits the lock, so it holds while a git that has outlived a killed hub is still at work."""
    path = terminal.config.folder("terminal/worktrees") / secrets.digest(worktree.dir)[:16]
    deadline = time.monotonic() + PATIENCE_SECONDS
    with path.open("w") as lock:
        while True:
            with suppress(BlockingIOError):
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            if time.monotonic() > deadline:
                raise TryLater(f"git is still at work in {worktree.dir}; try again.")
            time.sleep(0.05)
        try:
            yield lock.fileno()
        finally:
            fcntl.flock(lock, fcntl.LOCK_UN)  # Also for any daemon that a hook has started.


@topic.handles(contract.PLAN_WORKTREE)
async def plan(terminal: Terminal, request: PlanWorktree, call: Call) -> NewWorktree:
    return await asyncio.to_thread(_plan, request)


def _plan(request: PlanWorktree) -> NewWorktree:
    checkout, branch = Path(_git(request.checkout, "rev-parse", "--show-toplevel")), request.branch
    if not (commit := _commit(request.checkout, request.base)):
        raise Invalid(f"{request.base} names no commit in {checkout}; make a first commit, or give another --base.")
    folder = checkout.with_name(request.folder)
    for taken, what in ((os.path.lexists(folder), folder), (_commit(str(checkout), f"refs/heads/{branch}"), branch)):
        if taken:
            raise Conflict(f"{what} exists already, and may hold work; remove it, or choose another name.")
    return NewWorktree(checkout=str(checkout), dir=str(folder), branch=branch, commit=commit)


@topic.handles(contract.ADD_WORKTREE)
async def add(terminal: Terminal, request: NewWorktree, call: Call) -> Nothing:
    def make() -> None:
        with _alone(terminal, request) as lock:
            if _is_whole(request):
                return
            # An earlier try may have come as far as the branch.
            begun = _commit(request.checkout, f"refs/heads/{request.branch}") == request.commit
            what = [request.dir, request.branch] if begun else ["-b", request.branch, request.dir, request.commit]
            _git(request.checkout, "worktree", "add", "--quiet", "--lock", "--reason", HALF_MADE, *what, holding=lock)
            _git(request.checkout, "worktree", "unlock", request.dir)

    await asyncio.to_thread(make)
    return Nothing()


def _is_whole(worktree: Worktree) -> bool:
    """Whether git has it. One that is half made is removed: nobody was given it, and its files may look deleted."""
    for block in _git(worktree.checkout, "worktree", "list", "--porcelain").split("\n\n"):
        if (facts := block.split("\n"))[0] == f"worktree {worktree.dir}":
            if f"locked {HALF_MADE}" not in facts:
                return True
            _git(worktree.checkout, "worktree", "remove", "--force", "--force", worktree.dir)
    return False


@topic.handles(contract.INSPECT_WORKTREE)
async def inspect(terminal: Terminal, request: Worktree, call: Call) -> Unsaved:
    return Unsaved(items=await asyncio.to_thread(_unsaved, request))


def _unsaved(worktree: Worktree) -> list[str]:
    """Whatever exists only in this folder, or only on this branch."""
    tips = [_commit(worktree.checkout, f"refs/heads/{worktree.branch}")]
    found = []
    if Path(worktree.dir).exists():
        tips.append(_commit(worktree.dir, "HEAD"))
        found = _unsaved_files(worktree.dir)
    if known := list(filter(None, tips)):
        elsewhere = ["--not", "--remotes", f"--exclude={worktree.branch}", "--branches"]
        if count := int(_git(worktree.checkout, "rev-list", "--count", *known, *elsewhere)):
            found.append(f"unpushed commits: {count}")
    return found


def _unsaved_files(folder: str) -> list[str]:
    # Each option is spelled out, since the user's configuration can hide any of these.
    options = ["--porcelain", "-z", "--no-renames", "--untracked-files=normal", "--ignore-submodules=none"]
    changed, ignored = [], []
    for entry in filter(None, _git(folder, "status", *options, "--ignored=matching").split("\0")):
        path = Path(folder, name := entry[3:])
        if not entry.startswith("!!"):
            changed.append(name)
        elif not _is_remade(path):
            ignored.append(name)
    # Files that git has been told to assume unchanged, or to skip.
    for entry in filter(None, _git(folder, "ls-files", "-v", "-z").split("\0")):
        if entry[0] in "hsS" and os.path.lexists(Path(folder, entry[2:])):
            ignored.append(entry[2:])
    return [
        f"{what}: {', '.join(names[:5])}" + f" and {len(names) - 5} more" * (len(names) > 5)
        for what, names in (("uncommitted", changed), ("ignored by git", ignored))
        if names
    ]


def _is_remade(path: Path) -> bool:
    if path.name in REMADE or path.is_symlink():
        return True
    return path.is_dir() and ((path / "CACHEDIR.TAG").exists() or all(map(_is_remade, path.iterdir())))


@topic.handles(contract.REMOVE_WORKTREE)
async def remove(terminal: Terminal, request: Worktree, call: Call) -> Unsaved:
    def remove_if_safe() -> list[str]:
        with _alone(terminal, request):
            try:
                return _remove(request)
            except (Conflict, OSError) as error:
                return [str(error)]

    return Unsaved(items=await asyncio.to_thread(remove_if_safe))


def _remove(worktree: Worktree) -> list[str]:
    checkout, folder = worktree.checkout, Path(worktree.dir)
    if not folder.exists() and not Path(checkout).exists():
        return []
    whole = _is_whole(worktree)
    if unsaved := _unsaved(worktree):
        return unsaved
    if whole or folder.exists():
        _git(checkout, "worktree", "remove", worktree.dir)
    if _commit(checkout, f"refs/heads/{worktree.branch}"):
        _git(checkout, "branch", "--delete", "--force", worktree.branch)
    return []


@topic.handles(contract.END_LAUNCHES)
async def end_launches(terminal: Terminal, request: contract.EndLaunches, call: Call) -> Nothing:
    """A router that was killed in a start has not heard of every launch."""
    query = select(Launch).where(col(Launch.agent_id).in_(request.agent_ids))
    rows = await terminal.database.run(lambda tx: tx.all(query))
    if any(row.id not in terminal.watchers for row in rows):
        raise TryLater("A member is still being started; try again.")
    await asyncio.gather(*(launches.end(terminal, End(launch_id=row.id, agent_id=row.agent_id), call) for row in rows))
    return Nothing()
