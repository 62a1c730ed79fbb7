"""The fault campaign: `python -m tests.campaign --help`. docs/reliability.md has the method."""

import argparse
import json
import signal
import sys

from tests.campaign import namespaces
from tests.campaign.run import Campaign
from tests.campaign.ways import WAYS


def parse():
    parser = argparse.ArgumentParser("python -m tests.campaign", description="Send messages while things break.")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--messages", type=int, default=1000)
    parser.add_argument("--faults", type=int, default=30)
    parser.add_argument("--way", choices=WAYS, default="one-process")
    parser.add_argument("--runtime", choices=["standin", "claude", "codex"], default="standin")
    parser.add_argument("--only", action="append", metavar="KIND", help="only this kind of fault; it can be repeated")
    parser.add_argument("--plant", help="a defect from tests/support/faults.py to run the hub with")
    parser.add_argument("--keep", action="store_true", help="keep the scratch folder, with its logs")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    if options.faults < 0 or options.messages < 4 * (options.faults + 1):
        parser.error("give at least four messages for each fault, and four more")
    way = WAYS[options.way]
    if options.runtime != "standin" and not way.runs_real_clis:
        parser.error(f"{options.way} runs only stand-ins, as its agents cannot reach a model on this loopback")
    if unknown := set(options.only or ()) - set(way.kinds):
        parser.error(f"{unknown.pop()!r} is not one of: {', '.join(way.kinds)}")
    return options


def show(report):
    print(f"{report['way']}, {report['runtime']}, seed {report['seed']}: {report['seconds']} s")
    print(f"{report['messages']} messages stored; {report['drafts']} drafts and {report['scrolls']} scrolls\n")
    print(f"{'FAULT':20}{'TIMES':>6}{'MID-DELIVERY':>14}{'SLOWEST RECOVERY':>18}")
    for kind, figures in report["faults"].items():
        print(f"{kind:20}{figures['times']:6}{figures['mid_delivery']:14}{figures['slowest_recovery']:16.1f} s")
    for kind, reason in report["not_run"].items():
        print(f"{kind} did not run: {reason}")
    print()
    for name, count in report["counts"].items():
        print(f"{name.replace('_', ' '):20}{count:6}")
    if restart := report["restart_to_delivery"]:
        print(f"\nRestart to next delivery: median {restart['median']} s, slowest {restart['slowest']} s")
    for finding in report["findings"]:
        print(finding)
    print("\nPassed." if report["passed"] else "\nFAILED.")


def main():
    options = parse()
    namespaces.enter(WAYS[options.way].namespaces)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.setswitchinterval(0.001)  # A delivery lasts a few milliseconds, and a fault is aimed at it.
    report = Campaign(options).run()
    print(json.dumps(report, indent=1)) if options.json else show(report)
    sys.exit(0 if report["passed"] else 1)


if __name__ == "__main__":
    main()
