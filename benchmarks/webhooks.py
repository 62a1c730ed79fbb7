"""Calls to an inbound hook: `python -m benchmarks.webhooks`."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, redirect_stdout
from http.client import HTTPConnection
from statistics import median

from benchmarks.standin import Standin
from tests.conftest import scratch_hub
from tests.support.waiting import eventually

ROUNDS, BURST, CLIENTS = 30, 1000, 16


def caller(hub, agent):
    """A function that makes one call, on a new connection, and returns the message's id and the answer's seconds."""
    hook_id = hub.call("POST", "/api/hooks", agent=agent.name)["id"]
    token = hub.call("POST", f"/api/hooks/{hook_id}/token", op="show")["token"]

    def call(size=200):
        began = time.time()
        with closing(HTTPConnection("127.0.0.1", hub.port)) as web:
            web.request("POST", f"/hook/{hook_id}", b"x" * size, {"Authorization": f"Bearer {token}"})
            return json.load(web.getresponse())["id"], time.time() - began

    return call


def until_submitted(hub):
    agent = hub.agent()
    call, standin = caller(hub, agent), Standin(agent.folder)
    for _ in range(ROUNDS):
        standin.until_turns_end()
        agent.until(state="idle", condition="ready")
        began = time.time()
        yield standin.until_submitted(f"</untrusted-{call()[0]}>") - began


def main():
    with redirect_stdout(None), scratch_hub() as hub, ThreadPoolExecutor(CLIENTS) as pool:  # The hub's log.
        submitted = median(until_submitted(hub.start()))
        reader = hub.agent("reader", inbox_only=True)
        call = caller(hub, reader)
        small, large = (median(call(size)[1] for _ in range(ROUNDS)) for size in (200, 256 * 1024))
        reader.until(waiting=2 * ROUNDS)
        began = time.time()
        slowest = max(seconds for _, seconds in pool.map(call, [200] * BURST))
        burst = time.time() - began
        eventually(lambda: reader.inspect()["waiting"] == 2 * ROUNDS + BURST, 60)
    print("| Work | Time |\n|---|---|")
    print(f"| A call, until its prompt is submitted (median) | {submitted * 1000:.0f} ms |")
    print(f"| The answer to 200 bytes, and to 256 KiB (medians) | {small * 1000:.0f} ms, {large * 1000:.0f} ms |")
    print(f"| {BURST:,} calls from {CLIENTS} clients | {burst:.1f} s; the slowest took {slowest * 1000:.0f} ms |")


if __name__ == "__main__":
    main()
