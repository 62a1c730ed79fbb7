"""The ledger over REST as it grows: `python -m benchmarks.ledger`. docs/ledger.md has the method."""

import json
import random
import signal
import statistics
import tempfile
import time
from contextlib import closing
from http.client import HTTPConnection

import sqlalchemy as sa

from services.ledger.work.tables import Dependency, Plan, Task
from shared.ids import new_id
from shared.storage.base import sqlite_file
from tests.support.hub import Hub
from tests.support.ledger import Caller, Stdio
from tests.support.waiting import eventually

SIZES = [(10_000, 0), (100_000, 10_000)]
ROUNDS, WARM_UP, KILLS = 200, 20, 5


def fill(hub, plan, count):
    """Straight into the stopped hub's file. The first third is completed, and nine in ten depend on earlier tasks."""
    chance, ids, done = random.Random(1), [new_id() for _ in range(count)], count // 3
    common = {"plan_id": plan, "under": plan, "children": 0, "created_by": "owner", "notes": "", "since": time.time()}
    tasks, links = [], []
    for at, task_id in enumerate(ids):
        needs = {chance.randrange(max(0, at - 1000), at) for _ in range(chance.randint(1, 3))} if at % 10 else set()
        links += [{"task_id": task_id, "needs": ids[each]} for each in needs]
        state = {"status": "completed" if at < done else "pending", "waiting": sum(each >= done for each in needs)}
        tasks.append(common | state | {"id": task_id, "seq": at + 1, "address": str(at + 1), "goal": f"Task {at} " * 8})
    with sqlite_file(hub.home / "ledger" / "ledger.db") as database:
        database.execute(sa.insert(Task), tasks)
        database.execute(sa.insert(Dependency), links)
        database.execute(sa.update(Plan).values(children=count, status="active"))
    return ids


def medians(hub, plan, ids, token):
    times = {}
    with closing(HTTPConnection("127.0.0.1", hub.port)) as web:

        def timed(name, method, path, **fields):
            began = time.perf_counter()
            web.request(method, f"/api/ledger{path}", json.dumps(fields).encode(), {"Authorization": f"Bearer {token}"})
            response = web.getresponse()
            reply = json.load(response)
            times.setdefault(name, []).append(time.perf_counter() - began)
            assert response.status == 200, reply
            return reply

        for number in range(WARM_UP + ROUNDS):
            assert len(timed("first page of ready tasks", "GET", "/ready")["items"]) == 50
            timed("the same, in one plan", "GET", f"/ready?plan_id={plan}")
            timed("create a task", "POST", "/tasks", plan_id=plan, goal="New", depends_on=ids[-2:])
            task = timed("take the next", "POST", "/take")["id"]
            timed("claim a file", "POST", "/claims", paths=[f"src/{number % 100}/new{number}.py"])
            timed("complete a task", "POST", f"/tasks/{task}/status", status="completed", result="Done")
        for _ in range(WARM_UP + 3):
            timed("the board", "GET", "/board")
    return {name: statistics.median(taken[WARM_UP:]) for name, taken in times.items()}


def until_reaped(hub):
    with Stdio(hub, hub.root) as call:
        session, began = call("open_session")["id"], time.perf_counter()
        call.process.kill()
        eventually(lambda: Caller(hub)("GET", f"/sessions/{session}")["status"] == "reaped", every=0.001)
        return time.perf_counter() - began


def measure(tasks, claims):
    with tempfile.TemporaryDirectory() as root, closing(Hub(root)) as hub:
        plan = Caller(hub.start()).plan()
        hub.kill(how=signal.SIGTERM)
        ids = fill(hub, plan, tasks)
        app, other = (hub.start().agent(name, inbox_only=True) for name in ("app", "other"))
        for first in range(0, claims, 1000):
            files = (app.folder / f"src/{each % 100}/{each}.py" for each in range(first, first + 1000))
            Caller(hub, other.token()).claim(*files)
        found = medians(hub, plan, ids, app.token())
        return found | {"a kill until it is reaped": statistics.median(until_reaped(hub) for _ in range(KILLS))}


def main():
    small, large = (measure(*size) for size in SIZES)
    print(" " * 28 + "".join(f"{f'{tasks:,} tasks, {claims:,} claims':>31}" for tasks, claims in SIZES))
    for name in small:
        print(f"{name:28}{small[name] * 1000:28.1f} ms{large[name] * 1000:28.1f} ms{large[name] / small[name]:7.2f}×")


if __name__ == "__main__":
    main()
