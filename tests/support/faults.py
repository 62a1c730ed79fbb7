"""`faults.py NAME[,NAME…] ARGUMENTS…` runs the `backline` command with those faults planted in it."""

import asyncio
import collections
import itertools
import os
import signal
import sys
import time
from pathlib import Path
from pkgutil import resolve_name

from backline.main import main

# Each fault imports what it changes, so that a hub with only a stepped clock starts as fast as any other.
COURIER, DELIVERY = "services.router.courier:Courier", "services.terminal.delivery:Delivery"
PANE, HEARING = "services.terminal.tmux.pane:Pane", "services.terminal.hearing:Hearing"
OUTBOX, SERVICE = "shared.outbox:Outbox", "shared.service:Service"


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def die_at(owner, method, moment, when=lambda *_: True):
    owner = resolve_name(owner)
    original = getattr(owner, method)

    async def planted(self, *arguments):
        if moment == "before" and when(*arguments):
            die()
        result = await original(self, *arguments)
        if when(*arguments):
            die()
        return result

    setattr(owner, method, planted)


def settles(_, batch):
    return any(event.kind == "Settled" for event in batch)


def first_read_fails():
    """The first read of a pane while a message is on offer."""
    from services.terminal.watcher import Watcher

    original, failed = Watcher.look, []

    async def look(self):
        if self.offer and not failed:
            failed.append(True)
            raise RuntimeError("planted")
        return await original(self)

    Watcher.look = look


def slow_looks():
    """As on a machine that is short of processor time."""
    from services.terminal.watcher import Watcher

    original = Watcher.look

    async def look(self):
        await asyncio.sleep(0.6)
        return await original(self)

    Watcher.look = look


def fast_clock():
    """On SIGUSR1, the hub's clocks and timers run 24 hours in about ten seconds."""
    wall, steady, speed, since = time.time, time.monotonic, 8640, []
    signal.signal(signal.SIGUSR1, lambda *_: since.append(steady()))

    def gained():
        return min((steady() - since[0]) * (speed - 1), 86400) if since else 0

    time.time = lambda: wall() + gained()
    time.monotonic = lambda: steady() + gained()

    async def wait_for(event, seconds):
        scaled = seconds and seconds / (speed if since and gained() < 86400 else 1)
        return await original(event, scaled)

    from services.router import expiry
    from services.terminal import sweep

    original = sweep.wait_for
    sweep.wait_for = expiry.wait_for = wait_for


def clock_ahead():
    wall = time.time
    time.time = lambda: wall() + 7 * 60 + 5


def stepped_clock():
    """See `clock.py`."""
    wall, offset = time.time, Path(os.environ["CLOCK_FILE"])
    time.time = lambda: wall() + int(offset.read_bytes())


def no_journal():
    """The terminal remembers no attempt."""
    from services.terminal import journal

    journal.blocks = lambda *_: False
    journal.UNSETTLED = journal.UNSETTLED.limit(0)


def no_deduplication():
    """The router knows no message by its key or its text."""
    from services.router import send

    original = send.Draft
    send.Draft = lambda **fields: original(**fields | {"key": fields["id"]})
    send._TWINS = send._TWINS.limit(0)


def router_never_hears_outcomes():
    from shared.outbox import Outbox

    original = Outbox._post

    async def post(self, consumer, batch):
        await (asyncio.Event().wait() if settles(consumer, batch) else original(self, consumer, batch))

    Outbox._post = post


def alerts_fail():
    from services.notify import alerts

    def fail(*_):
        raise RuntimeError("planted")

    alerts.topic.consumers["AlertRaised"] = (alerts.AlertRaised, fail)


def connection_lost_after_commit(committed=True):
    """At every third commit that writes."""
    import psycopg

    from shared.storage.postgres import Postgres

    commit, stamped_commit, doomed = psycopg.Connection.commit, Postgres.commit, set()

    def planted_commit(connection):
        if connection not in doomed or committed:
            commit(connection)
        if connection in doomed:
            connection.close()
            raise psycopg.OperationalError("planted")

    def counting_commit(store, wrote):
        if wrote and next(counts[store]) % 3 == 2:
            doomed.add(store.connection.connection.dbapi_connection)
        stamped_commit(store, wrote)

    counts = collections.defaultdict(itertools.count)
    psycopg.Connection.commit, Postgres.commit = planted_commit, counting_commit


def connection_lost_before_commit():
    connection_lost_after_commit(committed=False)


def is_send(name, *_):
    return name == "send"


def is_prompt_hook(payload):
    return b"UserPromptSubmit" in payload


def is_outcome(name, body, _):
    return name == "events" and b"Settled" in body


CRASHES = {
    "before_storing": lambda: die_at(SERVICE, "answer", "before", is_send),
    "before_offering": lambda: die_at(COURIER, "_push", "before"),
    "after_loading": lambda: die_at(PANE, "load", "after"),
    "after_staging": lambda: die_at(DELIVERY, "_stage", "after"),
    "after_pasting": lambda: die_at(PANE, "paste", "after"),
    "before_enter": lambda: die_at(PANE, "press", "before"),
    "after_enter": lambda: die_at(PANE, "press", "after"),
    "before_hearing_the_hook": lambda: die_at(HEARING, "hear", "before", is_prompt_hook),
    "after_hearing_the_hook": lambda: die_at(HEARING, "hear", "after", is_prompt_hook),
    "before_reporting": lambda: die_at(OUTBOX, "_post", "before", settles),
    "after_the_router_commits": lambda: die_at(SERVICE, "answer", "after", is_outcome),
}


def plant(names):
    for name in names.split(","):
        (CRASHES.get(name) or globals()[name])()


if __name__ == "__main__":
    plant(sys.argv.pop(1))
    main()
