"""The runtime's own record: the second kind of evidence, and part of the timeline. It blocks: use a thread."""

import mmap
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from services.terminal.pasting import opening_id
from services.terminal.runtimes.base import Entry, Runtime, Session, Usage


def records_prompt(runtime: Runtime, session: Session, message_id: str, since: float) -> bool:
    for path in filter(None, {*runtime.transcripts(session), runtime.transcript(session)}):
        with suppress(OSError, ValueError):  # Gone or empty.
            if path.stat().st_mtime < since - 2:
                continue
            for line in _lines_with(path, f"id:{message_id}]".encode()):
                if message_id in map(opening_id, runtime.recorded_prompts(line.decode(errors="replace"))):
                    return True
    return False


def read_on(runtime: Runtime, session: Session, cursor: str | None) -> tuple[list[Entry | Usage], str | None]:
    """What has been recorded since the cursor, and the next cursor. Call it between turns."""
    if not (path := runtime.transcript(session)):
        return [], cursor
    offset, _, read_from = (cursor or "").partition(":")
    try:
        with path.open("rb") as file:
            goes_on = read_from == str(path) and int(offset) <= os.fstat(file.fileno()).st_size
            start = file.seek(int(offset) if goes_on else 0)
            whole, end, _ = file.read().rpartition(b"\n")
    except OSError:
        return [], cursor
    lines = whole.decode(errors="replace").split("\n")
    return list(runtime.recorded(lines, f"{path.stem}:{start}")), f"{start + len(whole + end)}:{path}"


def _lines_with(path: Path, needle: bytes) -> Iterator[bytes]:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        end = 0
        while (found := data.find(needle, end)) >= 0 and (end := data.find(b"\n", found)) >= 0:
            yield data[data.rfind(b"\n", 0, found) + 1 : end]
