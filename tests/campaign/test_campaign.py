"""Short campaigns, through the command."""

import json
import os
import subprocess
import sys
import warnings
from pathlib import Path

import pytest

from tests.campaign.ways import WAYS

SECONDS = 900
pytestmark = pytest.mark.timeout(SECONDS + 120)


def campaign(*words, only=(), **variables):
    words += tuple(f"--only={kind}" for kind in only)
    command = [sys.executable, "-m", "tests.campaign", "--json", *map(str, words)]
    root, environment = Path(__file__).parents[2], os.environ | variables
    with subprocess.Popen(command, cwd=root, env=environment, stdout=subprocess.PIPE) as process:
        try:
            report = json.loads(process.communicate(timeout=SECONDS)[0])
        finally:
            process.terminate()  # It then ends what it started.
    assert process.returncode == (0 if report["passed"] else 1)
    return report


@pytest.mark.parametrize("way", ["one-process", "apart"])
def test_nothing_is_lost_or_repeated_under_each_kind_of_fault(way):
    kinds = WAYS[way].kinds
    report = campaign("--way", way, "--messages", 200, "--faults", len(kinds))
    assert report["passed"], report["findings"]
    assert report["messages"] == 200
    assert report["counts"]["uncertain"] <= 1, report["findings"]
    assert {*report["faults"], *report["not_run"]} == set(kinds)
    assert report["drafts"] and report["restart_to_delivery"]


def test_several_machines_lose_and_repeat_nothing():
    kinds = {"kill_router", "kill_nats", "kill_postgres", "fill_nats_disk", "cut_link", "delay_link", "strand_router"}
    report = campaign("--way", "machines", "--messages", 100, "--faults", len(kinds), only=sorted(kinds))
    assert report["passed"], report["findings"]
    assert report["messages"] == 100
    assert set(report["faults"]) == kinds - set(report["not_run"])
    for kind in kinds & set(report["not_run"]):
        warnings.warn(f"{kind} did not run: {report['not_run'][kind]}", stacklevel=1)


def test_without_namespaces_the_machines_are_on_loopback_and_it_says_what_did_not_run():
    kinds = ["cut_link", "delay_link", "cut_nats", "fill_disk"]
    report = campaign("--way", "machines", "--messages", 40, "--faults", 2, only=kinds, CAMPAIGN_NAMESPACES="")
    assert report["passed"], report["findings"]
    assert set(report["faults"]) == {"cut_link", "delay_link"}
    assert {"cut_nats", "fill_disk"} <= set(report["not_run"])


def test_without_the_journal_it_counts_repeats():
    # A router that restarts makes its offers again, and only the journal knows which have been pasted.
    report = campaign(
        "--plant", "no_journal", "--way", "apart", "--only", "kill_router", "--messages", 80, "--faults", 5
    )
    assert report["counts"]["repeated"] and not report["passed"]


def test_without_deduplication_it_counts_repeats():
    report = campaign("--plant", "no_deduplication", "--only", "kill_hub", "--messages", 100, "--faults", 1)
    assert report["counts"]["repeated"] and not report["passed"]


def test_the_hub_carries_on_after_each_full_disk():
    report = campaign("--only", "fill_disk", "--messages", 150, "--faults", 4)
    assert report["passed"], report["findings"]
    assert "fill_disk" in report["not_run"] or report["faults"]["fill_disk"]["times"] == 4
