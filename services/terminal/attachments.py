"""Files on their way to and from the person."""

import asyncio
import os
import shutil
import stat
import time
from contextlib import suppress
from pathlib import Path

from services.terminal.context import Terminal
from shared.contracts.base import Call
from shared.contracts.telegram import (
    CHUNK_BYTES,
    MAX_UPLOAD_BYTES,
    READ_CHUNK,
    SAVE_CHUNK,
    Chunk,
    ReadChunk,
    SaveChunk,
    Saved,
)
from shared.errors import Conflict, Invalid, NotAllowed, NotFound, TooLarge, TryLater
from shared.redaction import holds_a_secret
from shared.topic import Topic
from shared.waiting import wait_for

topic = Topic[Terminal]()

FOLDER = "attachments"
PRUNE_SECONDS = 3600
# The first has each process's environment, and the second the start-up secrets under Compose.
_CLOSED = (Path("/proc"), Path("/run/backline"))


@topic.handles(SAVE_CHUNK)
async def save_chunk(terminal: Terminal, request: SaveChunk, call: Call) -> Saved:
    try:
        return Saved(path=str(await asyncio.to_thread(_save, terminal, request)))
    except OSError as error:
        raise Conflict(f"The file could not be saved ({error.strerror}); check the disk of the agent's host.") from None


def _save(terminal: Terminal, chunk: SaveChunk) -> Path:
    """A repeat writes the same bytes to the same place."""
    path = terminal.places.kept(chunk.agent_id) / FOLDER / chunk.folder / chunk.name
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o600), "wb") as file:
        file.seek(chunk.offset)
        file.write(chunk.data)
        file.flush()
        os.fsync(file.fileno())
    return path


@topic.at_start
async def start(terminal: Terminal) -> None:
    terminal.spawn(_prune_forever(terminal))


async def _prune_forever(terminal: Terminal) -> None:
    while True:
        change = terminal.settings_changes.next
        with suppress(TryLater, OSError):
            await terminal.need_settings()
            await asyncio.to_thread(_prune, terminal, time.time() - terminal.settings.retention_days * 86400)
        await wait_for(change, PRUNE_SECONDS)


def _prune(terminal: Terminal, before: float) -> None:
    for folder in terminal.places.kept("").glob(f"*/{FOLDER}/*"):
        if folder.lstat().st_mtime < before:
            shutil.rmtree(folder, ignore_errors=True)


@topic.handles(READ_CHUNK)
async def read_chunk(terminal: Terminal, request: ReadChunk, call: Call) -> Chunk:
    try:
        return await asyncio.to_thread(_read, terminal, request)
    except (OSError, RuntimeError) as error:  # The second is for a loop of links, or an unknown `~user`.
        cause = getattr(error, "strerror", None) or error
        raise NotFound(f"{request.path} cannot be read ({cause}), so nothing was sent; check the path.") from None


def _read(terminal: Terminal, request: ReadChunk) -> Chunk:
    path = (Path(request.dir) / Path(request.path).expanduser()).resolve(strict=True)
    if _is_backlines(terminal, request, path):
        raise NotAllowed(f"{request.path} is among Backline's own files, which are never sent out.")
    if not stat.S_ISREG((found := path.stat()).st_mode):
        raise Invalid(f"{request.path} is not a file, so nothing was sent; pack a folder into an archive first.")
    if not found.st_size:
        raise Invalid(f"{request.path} is empty, so nothing was sent; leave it out.")
    if found.st_size > MAX_UPLOAD_BYTES:
        raise TooLarge(f"{request.path} is over 50 MB, so nothing was sent; compress or split it.")
    with path.open("rb") as file:
        if not request.offset and holds_a_secret(terminal.config, file.read(MAX_UPLOAD_BYTES)):
            raise NotAllowed(f"{request.path} holds one of Backline's secrets, so nothing was sent; remove that first.")
        file.seek(request.offset)
        return Chunk(data=file.read(CHUNK_BYTES), size=found.st_size, modified=found.st_mtime_ns)


def _is_backlines(terminal: Terminal, request: ReadChunk, path: Path) -> bool:
    """An agent may itself live under the home, as in a worktree that the hub made."""
    config = terminal.config
    home, own = (config.home.parent if config.joined else config.home).resolve(), Path(request.dir).resolve()
    allowed = [(terminal.places.kept(request.agent_id) / FOLDER).resolve(), *[own] * (home in own.parents)]
    return any(map(path.is_relative_to, (home, *_CLOSED))) and not any(map(path.is_relative_to, allowed))
