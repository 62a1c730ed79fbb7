"""A mail backlog, and delivery while Google hangs: `python -m benchmarks.google`. See docs/subscriptions.md."""

import argparse
import statistics
import tempfile
import threading
import time
from contextlib import closing

from tests.support.hub import Hub
from tests.support.standin_google import StandinGoogle
from tests.support.waiting import eventually


def deliveries(app, seconds):
    waits, until = [], time.monotonic() + seconds
    while time.monotonic() < until:
        app.until(condition="ready")
        began = time.time()
        app.deliver("hello")
        waits.append(1000 * (app.events("submit")[-1]["at"] - began))
        time.sleep(0.25)
    return f"median {statistics.median(waits):.0f} ms, longest {max(waits):.0f} ms, of {len(waits)}"


def hang(hub, google, seconds):
    app, hanging, gate = hub.agent(), threading.Event(), threading.Event()
    print("Delivery, Google answering:", deliveries(app, seconds / 6), flush=True)
    google.plant = lambda *_: (hanging.set(), gate.wait())
    hanging.wait()
    print(f"Delivery, Google hanging for {seconds} s:", deliveries(app, seconds), flush=True)
    gate.set()


def backlog(hub, google, desk, count):
    gate = threading.Event()
    google.plant = lambda *_: gate.wait()
    mails = [google.receive(f"backlog {number}").id for number in range(count)]
    began = time.monotonic()
    gate.set()

    def is_announced():
        newest = hub.call("GET", "/api/events?source=gmail&limit=1")["items"]
        return newest and newest[0]["subject"] == mails[-1] and newest[0]["recipients"]

    eventually(is_announced, within=3600, every=0.25)
    seconds, batches = time.monotonic() - began, [item["text"] for item in desk.inbox()]
    assert [line.split()[1] for batch in batches for line in batch.splitlines()[1:]] == mails
    print(f"{count} matches: {seconds:.0f} s, {len(batches)} batches, the longest {max(map(len, batches))} characters")
    print(f"Quota units in the busiest minute: {google.busiest_minute()}")


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--mails", type=int, default=5000)
    parser.add_argument("--quota", type=int, default=6000, help="Raise it to time the hub alone.")
    parser.add_argument("--hang", type=int, default=60, help="Seconds; 0 leaves that part out.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="backline-") as root, closing(Hub(root)) as hub, StandinGoogle() as google:
        hub.start().set("sources.poll_interval_seconds", 1)
        hub.set("google.quota_per_minute", options.quota)
        google.sign_in(hub)
        desk = hub.agent("desk", inbox_only=True)
        hub.run("agent", "subscribe", "desk", "gmail", "subject:backlog")
        if options.hang:
            hang(hub, google, options.hang)
        if options.mails:
            backlog(hub, google, desk, options.mails)


if __name__ == "__main__":
    main()
