"""What the ledger's commands share."""

import sys
from typing import Any

from backline import client
from backline.client import Json
from backline.commands.common import printable, table


def call(method: str, path: str, /, **fields: Any) -> Json:
    reply = client.call(method, f"/api/ledger{path}", **fields)
    for notice in reply.get("notices", ()):
        print(printable(notice), file=sys.stderr)
    return reply


def every(path: str, /, **fields: Any) -> list[Json]:
    pages = [call("GET", path, limit=1000, **fields)]
    while pages[-1]["next"]:
        pages.append(call("GET", path, limit=1000, after=pages[-1]["next"], **fields))
    return [item for page in pages for item in page["items"]]


def one_line(text: str) -> str:
    return " ".join(text.split())


def state_of(task: Json) -> str:
    if task["status"] == "pending":
        return "ready" if task["ready"] else "blocked"
    return "orphaned" if task["orphaned"] else str(task["status"])


def facts_of(task: Json) -> list[str]:
    who = task["holder"] or (task["owner"] and f"for {task['owner']}")
    return [*filter(None, (state_of(task), who, task["issue"]))]


def task_line(task: Json) -> str:
    return f"{task['address']} {one_line(task['goal'])} [{', '.join(facts_of(task))}]"


def task_table(tasks: list[Json]) -> str:
    rows = [(each["id"], each["plan_id"], task_line(each)) for each in tasks]
    return table([("ID", "PLAN", "TASK"), *rows]) if rows else "There are no such tasks."
