"""Other people's text, and times, as they stand in a notice."""

import json
from collections.abc import Sequence

from services.ledger.work.tables import Task
from shared.contracts.base import moment


def one_line(text: str, most: int = 200) -> str:
    line = " ".join("".join(char if char.isprintable() else " " for char in text[: most + 1]).split())
    return line + "…" * (len(text) > most + 1)


def quoted(text: str, most: int = 200) -> str:
    return json.dumps(one_line(text, most), ensure_ascii=False)


def task_words(task: Task) -> str:
    return f"task {task.address} {quoted(task.goal, 120)} (id {task.id})"


def since(seconds: float) -> str:
    return f"since {moment(seconds):%Y-%m-%d %H:%M} UTC"


def some(paths: Sequence[str], most: int = 10) -> str:
    more = f" and {len(paths) - most} more" if len(paths) > most else ""
    return ", ".join(one_line(path, 250) for path in paths[:most]) + more
