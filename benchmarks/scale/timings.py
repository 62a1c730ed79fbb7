"""How long things take in a large hub. Each function returns seconds by name."""

import itertools
import time
from statistics import median

from benchmarks.scale.fleet import FIRST, HOSTS, SECOND

ROUNDS = 3
WAITING = 1000


def delivery(fleet, small, count):
    """The hubs take turns, so that whatever else loads the machine slows both."""
    (only,) = small.standins(1)
    samples = {"alone": [], FIRST: [], SECOND: []}

    def sample(hub, agent, text):
        began = hub.send(agent.name, text)
        time.sleep(0.1)  # Reading the stand-in's log would take a core from the delivery.
        submitted = agent.until_submitted(text)
        agent.until_turns_end()
        return submitted - began

    for number, agent, host in zip(range(count), itertools.cycle(fleet.agents), itertools.cycle(HOSTS)):
        samples["alone"].append(sample(small, only, f"timed {number}"))
        samples[host].append(sample(fleet, agent, f"timed {number}"))
    samples["all"] = samples[FIRST] + samples[SECOND]
    return {name: median(seconds) for name, seconds in samples.items()}


def commands(fleet):
    """Whole commands, while messages wait for many busy agents."""
    busy, last = fleet.agents[:100], fleet.agents[-1].name
    for agent in busy:
        fleet.hold(agent)
    for number, agent in zip(range(WAITING), itertools.cycle(busy)):
        fleet.send(agent.name, f"waiting {number}")

    def timed(words, expected):
        seconds, output = fleet.run(*words)
        assert expected in output and "away" not in output, output
        return seconds

    expected = {
        ("status",): last,
        ("agent", "inspect", last): "evidence",
        ("doctor",): "known",
        ("queue",): f"waiting {WAITING - 1}",
    }
    found = {
        f"`{' '.join(words[:2])}`": median(timed(words, text) for _ in range(ROUNDS))
        for words, text in expected.items()
    }
    found["`/metrics`"] = median(fleet.read_metrics() for _ in range(ROUNDS))
    found["`backup`"] = timed(("backup",), "checked")

    began = time.time()
    for agent in busy:
        agent.release()
    lasts = [(busy[number % len(busy)], f"waiting {number}") for number in range(WAITING)][-len(busy) :]
    ended = max(agent.until_submitted(text, within=300) for agent, text in lasts)
    return found | {f"{len(busy)} agents end their turns → all {WAITING:,} waiting messages submitted": ended - began}


def restarts(fleet):
    """From the start of the new process until an agent on each host that it serves has a new message."""

    def until_delivered(start, agents, text):
        began = time.time()
        start()
        for agent in agents:
            fleet.send(agent.name, text)
        return max(agent.until_submitted(text, within=120) for agent in agents) - began

    hub, terminal = [], []
    for number in range(ROUNDS):
        fleet.until_all_ready()
        fleet.crash()
        hub.append(until_delivered(fleet.start, fleet.agents[-2:], f"after the hub's restart {number}"))
        fleet.until_all_ready()
        fleet.second.kill()
        terminal.append(until_delivered(fleet.second.launch, fleet.agents[-1:], f"after a terminal's restart {number}"))
    return {
        "The hub is killed and started → a message submitted on each host": median(hub),
        "The second host's terminal is killed and started → a message submitted there": median(terminal),
    }
