"""Measure a hub with many agents on two hosts and a long history, and soak it."""

import argparse
import os
import resource
import shutil
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from benchmarks.backline_hub import Backline
from benchmarks.scale import timings
from benchmarks.scale.fleet import FIRST, SECOND, Fleet
from benchmarks.scale.soak import soak
from benchmarks.table import duration

USUAL_OPEN_FILES = 1024
SAMPLES = 300
WITHIN = 2


def step(name, work, *arguments):
    began = time.monotonic()
    found = work(*arguments)
    took = f"{name}: took {time.monotonic() - began:.0f} s, at a load of {os.getloadavg()[0]:.1f}"
    print(took, *filter(None, [found]), file=sys.stderr)
    return found


def measure(root, options):
    with closing(Fleet(root / "large")) as fleet, closing(Backline(root / "small")) as small:
        fleet.start()
        fleet.join()
        step("agents", fleet.start_agents, options.agents)
        step("history", fleet.fill_history, options.messages)
        delivery = step("delivery", timings.delivery, fleet, small, SAMPLES)
        soaked = step("soak", soak, fleet, options.minutes)
        others = step("commands", timings.commands, fleet) | step("restarts", timings.restarts, fleet)
        print(f"Requests that were told to try later: {fleet.retries}", file=sys.stderr)
        return delivery, others, soaked


def table(*rows):
    lines = [f"| {' | '.join(row)} |" for row in rows]
    print(lines[0], "|---" * len(rows[0]) + "|", *lines[1:], "", sep="\n")


def report(delivery, others, soaked):
    """Print the tables, and say whether the targets were met."""
    ratios = {name: seconds / delivery["alone"] for name, seconds in delivery.items()}
    hubs = {"alone": "A new hub with one agent", "all": "The large hub"}
    hubs |= {host: f"Its {host} host alone" for host in (FIRST, SECOND)}
    table(
        ("POST → submitted", "Median", "Ratio"),
        *((hub, duration(delivery[name]), f"{ratios[name]:.2f}×") for name, hub in hubs.items()),
    )
    table(("Work", "Time"), *((work, duration(seconds)) for work, seconds in others.items()))
    table(
        ("Process", "Memory in each quarter of the soak, MB", "Last against third", "Result", "Most open files"),
        *(
            (
                name,
                ", ".join(f"{size / 1e6:.1f}" for size in part["memory"]),
                f"{part['growth'] * 100:+.1f} %",
                "level" if part["level"] else "grows",
                str(part["files"]),
            )
            for name, part in soaked["parts"].items()
        ),
    )
    medians = ", ".join(map(duration, soaked["delivery"]))
    print(f"The soak's {soaked['messages']:,} messages each arrived once. The medians by quarter: {medians}.")
    return ratios["all"] <= WITHIN and all(part["level"] for part in soaked["parts"].values())


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scale", description=__doc__)
    parser.add_argument("--agents", type=int, default=500, help="an even number; half run on each host")
    parser.add_argument("--messages", type=int, default=100_000, help="how many are in the history")
    parser.add_argument("--minutes", type=int, default=20, help="the length of the soak")
    options = parser.parse_args()
    if min(vars(options).values()) < 1 or options.agents % 2:
        parser.error("each number must be positive, and the agents' even")
    resource.setrlimit(resource.RLIMIT_NOFILE, (USUAL_OPEN_FILES, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    root = Path(tempfile.mkdtemp(prefix="scale")).resolve()
    print(f"A run that fails leaves its logs in {root}", file=sys.stderr)
    figures = measure(root, options)
    shutil.rmtree(root)
    if not report(*figures):
        sys.exit("A target was missed.")


if __name__ == "__main__":
    main()
