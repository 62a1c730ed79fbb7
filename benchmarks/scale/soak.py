"""A steady load, and whether any process grows under it."""

import itertools
import time
from collections import defaultdict
from statistics import median

MESSAGES_A_SECOND = 5
SAMPLE_EVERY = 15 * MESSAGES_A_SECOND
# A stand-in's screen is full after six messages, which takes half of the default soak. So the last quarter is
# compared with the third.
LEVEL_WITHIN = 0.02


def soak(fleet, minutes):
    """Messages go to the agents in turn. Meanwhile a person asks for the status, and Prometheus scrapes."""
    parts, memory, files, sent = fleet.parts(), defaultdict(list), defaultdict(list), []
    began = time.monotonic()
    for number, agent in zip(range(int(minutes * 60 * MESSAGES_A_SECOND)), itertools.cycle(fleet.agents)):
        time.sleep(max(0, began + number / MESSAGES_A_SECOND - time.monotonic()))
        sent.append((agent, text := f"soak {number}", fleet.send(agent.name, text)))
        if number % SAMPLE_EVERY == 0:
            fleet.run("status")
            fleet.read_metrics()
            for name, process in parts.items():
                memory[name].append(process.memory_info().rss)
                files[name].append(process.num_fds())
    delays = [agent.until_submitted(text) - at for agent, text, at in sent]
    assert fleet.alerts() == []
    return {
        "messages": len(sent),
        "delivery": _by_quarter(delays),
        "parts": {name: _judged(_by_quarter(memory[name])) | {"files": max(files[name])} for name in parts},
    }


def _by_quarter(samples):
    edges = [len(samples) * quarter // 4 for quarter in range(5)]
    return [median(samples[first:end]) for first, end in itertools.pairwise(edges)]


def _judged(quarters):
    growth = quarters[-1] / quarters[-2] - 1
    return {"memory": quarters, "growth": growth, "level": growth <= LEVEL_WITHIN}
