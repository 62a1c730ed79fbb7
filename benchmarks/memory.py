"""Recall, what rules and memory add to a turn, and routines: `python -m benchmarks.memory [--postgres]`."""

import random
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, redirect_stdout
from datetime import UTC, datetime
from itertools import accumulate
from statistics import median

import psutil

from tests.conftest import scratch_hub
from tests.support.postgres import Postgres
from tests.support.waiting import eventually

MEMORIES, ROUTINES, ROUNDS, SPREAD_SECONDS = 50_000, 10_000, 30, 20
chance = random.Random(1)
WORDS = ["".join(chance.choices("bcdfghklmnprtuw", k=6)) for _ in range(20_000)]
ZIPF = list(accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))


def sentence(length):
    return " ".join(chance.choices(WORDS, cum_weights=ZIPF, k=length))


def milliseconds(work):
    return f"{median(work() for _ in range(ROUNDS)) * 1000:.1f} ms"


def memory(hub):
    agent = hub.agent()

    def recall(query):
        began = time.perf_counter()
        hub.api.get("/api/memories/recall", params={"agent": "app", "query": query}).raise_for_status()
        return time.perf_counter() - began

    def prompt_hook():
        before = len(agent.events("hook"))
        agent.deliver(sentence(12))
        return eventually(lambda: agent.events("hook")[before + 1 :] and agent.events("hook"))[before]["seconds"]

    yield "A prompt's hook, with no rules or memory", milliseconds(prompt_hook)
    for start in range(0, MEMORIES, 200):
        items = [
            {"key": f"{sentence(1)} {number}", "kind": "fact" if number > 10 else "pref", "text": sentence(15)}
            for number in range(start, start + 200)
        ]
        hub.call("POST", "/api/memories/import", agent="app", items=items)
    for _ in range(5):
        hub.call("POST", "/api/rules", text=sentence(10), tools="Bash", enforce=True, word="ship")
    yield "The same with 5 rules and 50,000 memories", milliseconds(prompt_hook)
    yield "Recall over HTTP, the commonest word", milliseconds(lambda: recall(WORDS[0]))
    yield "Recall over HTTP, four words", milliseconds(lambda: recall(sentence(4)))


def routines(hub):
    names = [hub.agent(f"box{number}", inbox_only=True).name for number in range(10)]
    process = psutil.Process(hub.processes["hub"].pid)

    def idle():
        before = sum(process.cpu_times()[:2])
        time.sleep(5)
        return f"{(sum(process.cpu_times()[:2]) - before) * 20:.1f} % of a core"

    def add_all(numbers, first):
        """Returns how long it took. A name that is used again replaces that routine."""

        def add(number):
            due = first + number * SPREAD_SECONDS / ROUTINES
            at = datetime.fromtimestamp(due, UTC).isoformat()
            hub.call("POST", "/api/routines", agent=names[number % 10], name=f"r{number}", prompt=str(due), at=at)

        began = time.time()
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(add, numbers))
        return time.time() - began

    yield "Idle, with no routines", idle()
    pace = add_all(range(200), time.time() + 86400) / 200
    first = time.time() + pace * ROUTINES * 1.3 + 8
    add_all(range(ROUTINES), first)
    yield "Idle, with 10,000", idle()
    time.sleep(max(0, first + SPREAD_SECONDS - time.time()))
    eventually(lambda: sum(each["waiting"] for each in hub.call("GET", "/api/agents")["items"]) == ROUTINES, 60, 1)
    queued = hub.json("queue")["items"]
    late = [datetime.fromisoformat(each["created_at"]).timestamp() - float(each["preview"]) for each in queued]
    yield f"Due to queued, 10,000 in {SPREAD_SECONDS} s: median, worst", f"{median(late):.3f} s, {max(late):.3f} s"


def main():
    out = sys.stdout
    for part in [each for each in (memory, routines) if each.__name__ in sys.argv] or (memory, routines):
        with ExitStack() as stack, redirect_stdout(None):  # The hub's log.
            database = stack.enter_context(closing(Postgres())).new_database() if "--postgres" in sys.argv else None
            with scratch_hub(database=database) as hub:
                for row in part(hub.start()):
                    print("| {} | {} |".format(*row), file=out, flush=True)


if __name__ == "__main__":
    main()
