"""Reading the hub's logs."""

import json
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from backline.client import Json

_SHOWN_FIRST = ("at", "level", "logger", "service", "message", "traceback")


class LogFiles:
    def __init__(self, folder: Path, service: str | None) -> None:
        self._folder = folder
        self._service = service
        self._read: dict[int, int] = {}  # By inode, since a full file is renamed.

    def new_entries(self) -> list[Json]:
        entries = [entry for path in self._folder.glob("*.log*") for entry in self._new_in(path)]
        return sorted(filter(self._wanted, entries), key=lambda entry: entry["at"])

    def follow(self) -> Iterator[Json]:
        while True:
            time.sleep(0.2)
            yield from self.new_entries()

    def _wanted(self, entry: Json) -> bool:
        return self._service in (None, entry.get("service"))

    def _new_in(self, path: Path) -> Iterator[Json]:
        with suppress(FileNotFoundError), path.open("rb") as file:
            found = path.stat()
            start = self._read.get(found.st_ino, 0)
            file.seek(start if start <= found.st_size else 0)
            *lines, unfinished = file.read().split(b"\n")
            self._read[found.st_ino] = file.tell() - len(unfinished)
            for line in lines:
                with suppress(ValueError):  # Cut short by a full disk.
                    yield json.loads(line)


def describe(entry: Json) -> str:
    facts = "".join(f" {name}={value}" for name, value in entry.items() if name not in _SHOWN_FIRST)
    line = f"{entry['at']} {entry['level']:7} {entry.get('service') or 'hub':8} {entry['message']}{facts}"
    return "\n".join(filter(None, [line, entry.get("traceback")]))
