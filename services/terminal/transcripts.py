"""The runtime's own record: the second kind of evidence, and part of the timeline. It blocks: use a thread."""

import logging
import mmap
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from services.terminal.pasting import opening_id
from services.terminal.runtimes.base import Entry, Runtime, Session, Usage

log = logging.getLogger(__name__)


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
    if not (main := runtime.transcript(session)) or not main.is_file():
        return [], cursor
    offsets = {path: int(offset) for offset, path in re.findall(r"(?m)^(\d+):(.*)", cursor or "")}
    items, places = list[Entry | Usage](), []
    for path in (main, *runtime.subagent_transcripts(main)):
        start, new = offsets.get(str(path), 0), b""
        with suppress(OSError), path.open("rb") as file:
            start = file.seek(start if start <= os.fstat(file.fileno()).st_size else 0)
            new = file.read()
        whole, end, _ = new.rpartition(b"\n")
        items += _recorded(runtime, whole.decode(errors="replace").split("\n"), f"{path.stem}:{start}")
        places.append(f"{start + len(whole + end)}:{path}")
    return items, "\n".join(places)


def _recorded(runtime: Runtime, lines: list[str], place: str) -> list[Entry | Usage]:
    """A CLI's next version may write a line that we cannot read. That costs the line, and no others."""

    def read(lines: list[str]) -> list[Entry | Usage] | None:
        with suppress(Exception):
            return list(runtime.recorded(lines, place))
        return None

    if (items := read(lines)) is None:
        log.warning("A line of a %s transcript was not read", runtime.name)
        items = read([line for line in lines if read([line]) is not None])
    return items or []


def _lines_with(path: Path, needle: bytes) -> Iterator[bytes]:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        end = 0
        while (found := data.find(needle, end)) >= 0 and (end := data.find(b"\n", found)) >= 0:
            yield data[data.rfind(b"\n", 0, found) + 1 : end]
