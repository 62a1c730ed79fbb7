"""One campaign: a round of messages for each fault, then the verdict."""

import itertools
import json
import random
import shutil
import statistics
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from tests.campaign import checker
from tests.campaign.person import Person
from tests.campaign.recipients import RealClis, Standins
from tests.campaign.senders import Sender, write_messages
from tests.campaign.ways import WAYS
from tests.campaign.ways.base import START_SECONDS, STUCK_SECONDS, Stuck

SENDERS = ("owner", "sender-1", "sender-2", "sender-3")
# About one fault in ten that can last outlasts the hub's own timeouts.
LONG_SECONDS = 5.5
LASTING = ("pause_", "fill_", "cut_", "delay_")


@dataclass
class Struck:
    kind: str
    mid_delivery: bool
    recovery: float
    """From its end until every service answers and every unattended agent is being served."""
    first_delivery: float | None


class Campaign:
    def __init__(self, options):
        self.options = options
        self.struck, self.stuck = [], []
        self._over, self._tired = threading.Event(), threading.Event()
        self._released, self._jobs = 0, []
        self._arrived, self._read = set(), 0

    def run(self):
        began, root = time.monotonic(), Path(tempfile.mkdtemp(prefix="campaign-")).resolve()
        with ExitStack() as cleanup:
            if self.options.keep:
                self._say(f"Keeping {root}")
            else:
                cleanup.callback(shutil.rmtree, root, ignore_errors=True)
            self._set_up(root, cleanup)
            try:
                self._go_through_the_rounds()
            except Stuck as stuck:
                self.stuck.append(f"{stuck}; {self._what_waits()}")
            self._over.set()
            for job in self._jobs:
                job.result()
            return self._report(time.monotonic() - began)

    def _set_up(self, root, cleanup):
        options = self.options
        self.way = WAYS[options.way](root, options.plant, cleanup)
        hub = self.way.hub
        self.recipients = Standins(hub) if options.runtime == "standin" else RealClis(hub, options.runtime)
        cleanup.callback(self.recipients.close)
        self.way.start()
        for span in ("hour", "day"):
            hub.set(f"budget.turns_per_{span}", 1_000_000)
        tokens = {name: hub.agent(name, inbox_only=True).token() for name in SENDERS[1:]}
        tokens["owner"] = hub.secret("gateway", "BACKLINE_TOKEN")
        self.senders = {
            name: Sender(name, hub.url, self.way.transport(), token, options.seed) for name, token in tokens.items()
        }
        self.people = {
            agent.name: Person(agent, self.way.attach, options.seed, self._over) for agent in self.recipients.start()
        }
        self.messages = list(write_messages(random.Random(options.seed), options.messages, SENDERS, [*self.people]))

        threads = cleanup.enter_context(ThreadPoolExecutor(len(self.senders) + len(self.people)))
        cleanup.callback(self._over.set)
        self._jobs = [threads.submit(sender.run, self._over) for sender in self.senders.values()]
        for name, person in self.people.items():
            attended = name.startswith("attended")
            self._jobs.append(
                threads.submit(person.attend, self._tired) if attended else threads.submit(person.stay_away)
            )

    def _plan(self):
        """Every kind comes once before any comes again. Two in three of a kind are aimed."""
        choose, plan = random.Random(f"{self.options.seed} plan"), []
        kinds = [kind for kind in self.options.only or self.way.kinds if kind not in self.way.cannot()]
        turns = {kind: itertools.count(number) for number, kind in enumerate(choose.sample(kinds, len(kinds)))}
        while kinds and len(plan) < self.options.faults:
            plan += [(kind, next(turns[kind]) % 3 < 2) for kind in choose.sample(kinds, len(kinds))]
        return plan[: self.options.faults]

    def _go_through_the_rounds(self):
        plan = self._plan()
        share = len(self.messages) / (len(plan) + 1)
        for number, (kind, aimed) in enumerate(plan):
            choose = random.Random(f"{self.options.seed} fault {number}")
            self._round(kind, aimed, choose, round((number + 0.5) * share), round((number + 1) * share))
            self._say(
                f"{number + 1}/{len(plan)} {kind}: {self.struck[-1].recovery:.1f} s; {len(self._arrived)} arrived"
            )
        self._release(len(self.messages))
        self._tired.set()
        self._drain()

    def _round(self, kind, aimed, choose, before, during):
        fault, marks = self.way.strike(kind, choose), self.way.delivery_marks()
        lasts = LONG_SECONDS if kind.startswith(LASTING) and choose.random() < 0.1 else choose.uniform(0.05, 0.6)
        # A real CLI takes several times as long to draw a paste and to report it.
        delay = choose.uniform(0, (0.015 if self.options.runtime == "standin" else 0.06) if aimed else 0.3)
        self._release(before)
        hit = aimed and self._delivery_begins(marks)
        time.sleep(delay)
        with fault:
            self._release(during)
            time.sleep(lasts)
            ended = time.time()
        self._recover(kind, ended)
        recovery, restarted = time.time() - ended, self.way.restarted_at(ended) if kind == "kill_hub" else ended
        first = min((prompt.at for prompt in self._prompts() if prompt.at > restarted), default=None)
        self.struck.append(Struck(kind, hit, recovery, first and first - restarted))

    def _release(self, upto):
        for message in self.messages[self._released : upto]:
            self.senders[message.sender].outgoing.put(message)
        self._released = upto

    def _delivery_begins(self, marks):
        deadline = time.monotonic() + 2
        while self.way.delivery_marks() == marks:
            if time.monotonic() > deadline:
                return False
            time.sleep(0.0005)
        return True

    def _recover(self, kind, ended):
        """The next fault might cure what this one broke, so it waits."""

        def served():
            owed = {message.to for message in self._owed() if message.to.startswith("alone")}
            return owed <= {prompt.agent for prompt in self._prompts() if prompt.at > ended}

        patience = START_SECONDS if kind.startswith(("kill_", "strand_")) else STUCK_SECONDS
        self._wait(self.way.hub.is_healthy, f"the hub was not healthy after {kind}", every=0.2, within=patience)
        self._wait(lambda: all(each.ids for each in self.messages[: self._released]), f"sends failed after {kind}")
        self._wait(served, f"deliveries did not resume after {kind}")

    def _drain(self):
        while owed := len(self._owed()):
            self._wait(lambda: len(self._owed()) < owed, f"{owed} messages did not arrive")

        # Until the hub holds nothing more, a repeat may yet come.
        def waiting():
            return self.way.hub.call("GET", "/api/messages")["items"]

        self._wait(lambda: not waiting(), "the queues did not empty", every=0.25)
        time.sleep(0.5)  # A real CLI reports a prompt before it asks the model.

    def _wait(self, condition, otherwise, every=0.05, within=STUCK_SECONDS):
        deadline = time.monotonic() + within
        while not condition():
            for job in self._jobs:
                if job.done():
                    job.result()
            if time.monotonic() > deadline:
                raise Stuck(otherwise)
            time.sleep(every)

    def _prompts(self):
        prompts = self.recipients.prompts()[:]
        self._arrived.update(number for prompt in prompts[self._read :] for number in prompt.numbers)
        self._read = len(prompts)
        return prompts

    def _owed(self):
        self._prompts()
        return [message for message in self.messages[: self._released] if message.number not in self._arrived]

    def _what_waits(self):
        response = self.way.hub.api.get("/api/agents")
        if response.status_code != 200:
            return response.text
        return json.dumps({each["name"]: (each["waiting"], each["condition"]) for each in response.json()["items"]})

    def _report(self, seconds):
        notes = {name: person.notes for name, person in self.people.items()}
        found = checker.check(self.messages, self._prompts(), notes)
        found["stuck"] = self.stuck
        found["tracebacks"] = [line[-1500:] for line in self.way.hub.logs().splitlines() if "traceback" in line.lower()]
        restarts = [each.first_delivery for each in self.struck if each.kind == "kill_hub" and each.first_delivery]
        by_kind = {kind: [each for each in self.struck if each.kind == kind] for kind in self.way.kinds}
        return {
            **{name: getattr(self.options, name) for name in ("way", "runtime", "seed")},
            "seconds": round(seconds),
            "messages": sum(bool(message.ids) for message in self.messages),
            "drafts": sum(noted.drafts for noted in notes.values()),
            "scrolls": sum(noted.scrolls for noted in notes.values()),
            "faults": {kind: _figures(struck) for kind, struck in by_kind.items() if struck},
            "not_run": self.way.cannot(),
            "counts": {name: len(findings) for name, findings in found.items()},
            "restart_to_delivery": _spread(restarts) if restarts else None,
            "findings": [f"{name}: {finding}" for name, findings in found.items() for finding in findings[:10]],
            "passed": not any(found[name] for name in checker.MUST_BE_ZERO),
        }

    @staticmethod
    def _say(progress):
        print(progress, file=sys.stderr, flush=True)


def _figures(struck):
    return {
        "times": len(struck),
        "mid_delivery": sum(each.mid_delivery for each in struck),
        "slowest_recovery": round(max(each.recovery for each in struck), 1),
    }


def _spread(seconds):
    return {"times": len(seconds), "median": round(statistics.median(seconds), 2), "slowest": round(max(seconds), 2)}
