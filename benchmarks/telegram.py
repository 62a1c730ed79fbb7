"""The hub's share of Telegram's two waits: `python -m benchmarks.telegram`. docs/telegram.md has the method."""

import statistics
import tempfile
import time
from contextlib import closing
from datetime import datetime

from tests.support.hub import Hub
from tests.support.standin_telegram import StandinTelegram
from tests.support.waiting import eventually

UPDATES, ASKS = 100, 15
QUIET_SECONDS = 1.2  # Telegram takes one message a second, and that wait is not the hub's.


def update_to_prompt(hub, phone, app):
    for number in range(UPDATES):
        app.until(condition="ready")
        time.sleep(0.1)
        began = time.time()
        phone.write(f"update {number}")
        submitted = eventually(lambda text=f"] update {number}": [e for e in app.events("submit") if text in e["text"]])
        yield submitted[0]["at"] - began


def ask_to_call(hub, phone, app):
    for number in range(ASKS):
        time.sleep(QUIET_SECONDS)
        app.tell(f"%%ask command-{number}-")
        shown = phone.next(f"command-{number}-")
        (ask,) = hub.call("GET", "/api/asks")["items"]
        yield shown.at - datetime.fromisoformat(ask["opened_at"]).timestamp()
        hub.call("POST", "/api/agents/app/answer", choice="deny")
        eventually(lambda shown=shown: not shown.buttons)


def main():
    with tempfile.TemporaryDirectory() as root, closing(Hub(root)) as hub, StandinTelegram() as phone:
        hub.start().set("notify.settled", False)
        app = hub.agent()
        phone.pair(hub)
        for name, measure in (("Ask to Bot API call", ask_to_call), ("Update to submitted prompt", update_to_prompt)):
            taken = sorted(seconds * 1000 for seconds in measure(hub, phone, app))
            print(f"{name:28} median {statistics.median(taken):5.1f} ms, slowest of {len(taken)} {taken[-1]:5.1f} ms")


if __name__ == "__main__":
    main()
