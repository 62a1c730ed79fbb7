"""Questions about this machine: its folders, its programs and their health."""

import asyncio
import os
import re
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

from services.terminal.context import Terminal
from services.terminal.runtimes import runtimes
from shared import secrets
from shared.contracts import hub
from shared.contracts import terminal as contract
from shared.contracts.base import Call, Nothing
from shared.errors import Invalid
from shared.topic import Topic

topic = Topic[Terminal]()


@topic.handles(contract.DISCOVER)
async def discover(terminal: Terminal, request: contract.Discover, call: Call) -> contract.Project:
    return await asyncio.to_thread(_project, request.dir)


def _project(path: str) -> contract.Project:
    folder = Path(path)
    with suppress(OSError, RuntimeError):
        folder = folder.expanduser()
        if folder.is_absolute() and folder.is_dir():
            origin = output_of("git", "-C", str(folder), "remote", "get-url", "origin")
            # A remote's address can hold a token.
            return contract.Project(dir=str(folder.resolve()), origin=re.sub(r"://[^/]*@", "://", origin) or None)
    if (shared := os.environ.get("BACKLINE_PROJECTS")) and not folder.is_relative_to(shared):
        raise Invalid(
            f"{path} is outside {shared}, the only folder that the terminal container is given. Move it there, set "
            "BACKLINE_PROJECTS for `docker compose up`, or run `backline compose terminal host`."
        )
    raise Invalid(f"{path} is not a folder on this host; give the full path of one that exists.")


def output_of(*command: str) -> str:
    with suppress(OSError, subprocess.TimeoutExpired):
        done = subprocess.run(command, capture_output=True, timeout=5, env=secrets.without_secrets())
        return done.stdout.decode(errors="replace").strip()
    return ""


@topic.handles(contract.LIST_RUNTIMES)
async def list_runtimes(terminal: Terminal, request: Nothing, call: Call) -> contract.Runtimes:
    return contract.Runtimes(names=sorted(runtimes()))


@topic.examines
async def checks(terminal: Terminal) -> list[hub.Check]:
    found = []
    for name, runtime in runtimes().items():
        program = shutil.which(runtime.program())
        needed = name == terminal.settings.agents_default_runtime
        fix = f"Run `{runtime.install}`, or `backline config set agents.default_runtime` with another."
        found.append(
            hub.Check(
                name=f"runtime {name}",
                ok=bool(program) or not needed,
                detail=(program or "not on the hub's PATH") + " (unverified: never run)" * (not runtime.verified),
                fix=fix if needed and not program else None,
            )
        )
    return found
