"""Bots' home folders, new projects' folders, and which branches have been merged."""

import asyncio
from pathlib import Path

from services.terminal.context import Terminal
from services.terminal.host import output_of
from shared.contracts import bots as contract
from shared.contracts.base import Call
from shared.errors import Invalid
from shared.topic import Topic

topic = Topic[Terminal]()

_TARGETS = ("HEAD", "@{upstream}", "origin/HEAD")


@topic.handles(contract.MAKE_HOME)
async def make_home(terminal: Terminal, request: contract.MakeHome, call: Call) -> contract.Folder:
    def make() -> contract.Folder:
        home = terminal.config.folder("terminal/homes") / request.agent_id
        home.mkdir(0o700, exist_ok=True)
        return contract.Folder(dir=str(home.resolve()))

    return await asyncio.to_thread(make)


@topic.handles(contract.FIND_FOLDER)
async def find_folder(terminal: Terminal, request: contract.FindFolder, call: Call) -> contract.Folder:
    def find() -> contract.Folder:
        try:
            folder = (Path.home() / Path(request.path).expanduser()).resolve()
            if request.make or folder.exists():
                folder.mkdir(parents=True, exist_ok=True)
        except (OSError, RuntimeError) as error:
            raise Invalid(f"{request.path} cannot be a project's folder ({error}); choose another path.") from None
        return contract.Folder(dir=str(folder))

    return await asyncio.to_thread(find)


@topic.handles(contract.FIND_MERGED)
async def find_merged(terminal: Terminal, request: contract.Branches, call: Call) -> contract.MergedBranches:
    names = await asyncio.to_thread(lambda: [name for name in request.names if _is_merged(request.checkout, name)])
    return contract.MergedBranches(names=names)


def _is_merged(checkout: str, name: str) -> bool:
    def git(*words: str) -> str:
        return output_of("git", "-C", checkout, *words)

    branch = f"refs/heads/{name}"
    # A branch that has only followed its base is contained in it too.
    moves = git("reflog", "show", "--format=%gs", branch, "--").splitlines()
    if not any(move.startswith(("commit", "cherry-pick", "revert", "am:")) for move in moves):
        return False
    for target in _TARGETS:
        if not (tree := git("rev-parse", "--quiet", "--verify", f"{target}^{{tree}}")):
            continue
        if git("rev-list", "--count", f"{target}..{branch}") == "0":
            return True
        # After a squash or a rebase, merging it again would change nothing.
        if git("merge-tree", "--write-tree", target, branch) == tree and git("diff", "--raw", f"{target}...{branch}"):
            return True
    return False
