"""The second kind of evidence: the runtime's own record of its prompts."""

import json
import mmap
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from services.terminal.pasting import opening_id
from services.terminal.runtimes.base import Runtime


def has_prompt(runtime: Runtime, known: str | None, folder: str, message_id: str, since: float) -> bool:
    """Blocks: use a thread."""
    for path in {*runtime.transcripts(folder), *([Path(known)] if known else [])}:
        with suppress(OSError, ValueError):  # Gone, empty, or its last line is half written.
            if path.stat().st_mtime < since - 2:
                continue
            for line in _lines_with(path, f"id:{message_id}]".encode()):
                if message_id in map(opening_id, runtime.recorded_prompts(json.loads(line))):
                    return True
    return False


def _lines_with(path: Path, needle: bytes) -> Iterator[bytes]:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        end = 0
        while (found := data.find(needle, end)) >= 0 and (end := data.find(b"\n", found)) >= 0:
            yield data[data.rfind(b"\n", 0, found) + 1 : end]
