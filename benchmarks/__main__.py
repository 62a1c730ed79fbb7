"""Measure Backline and agent-backbone in turn, and print the speed table."""

import argparse
import json
import shutil
import sys
import tempfile
import time
import traceback
from collections import defaultdict
from contextlib import closing
from pathlib import Path

from benchmarks import peer, table
from benchmarks.backline_hub import Backline
from benchmarks.github import burst, quiet, webhook
from benchmarks.measurements import accepts, commands, dead, drain, fanout, hook, idle, post, start, turn
from benchmarks.real_claude import bare_paste, claude
from benchmarks.standin import NotSubmitted

MEASUREMENTS = {
    measure.__name__: measure
    for measure in (
        post,
        claude,
        turn,
        drain,
        accepts,
        fanout,
        webhook,
        burst,
        quiet,
        commands,
        hook,
        dead,
        idle,
        start,
    )
}
# With its defaults the peer takes up to a minute for each queued message, so it is cut off, and then tuned.
TUNED = (turn, drain)
CUT_OFF_SECONDS = 5
OURS_ALONE = (burst, quiet)  # Their targets are set by GitHub.


def run(measure, subject, **options):
    """A failed run keeps its scratch folder, which holds the logs."""
    began, root = time.monotonic(), Path(tempfile.mkdtemp(prefix="bench")).resolve()
    try:
        with closing(subject(root)) as hub:
            figures = measure(hub, **options)
    except NotSubmitted:
        if "within" not in options:
            raise
        figures = {}
    except Exception as error:
        error.add_note(f"The logs of {subject.name} are in {root}")
        raise
    shutil.rmtree(root)
    print(f"{measure.__name__}, {subject.name}: took {time.monotonic() - began:.0f} s", file=sys.stderr)
    return figures


def columns(measure, skip_peer):
    yield "backline", run(measure, Backline)
    if measure is claude:
        yield "bare", run(bare_paste, Backline)
    if skip_peer or measure in OURS_ALONE:
        return
    if measure in TUNED:
        figures = run(measure, peer.Peer, within=CUT_OFF_SECONDS)
        yield ("peer", figures) if figures else ("peer_over", {measure.__name__: CUT_OFF_SECONDS})
        yield "tuned", run(measure, peer.TunedPeer)
    else:
        yield "peer", run(measure, peer.Peer)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--only", metavar="ROW,...", help=f"any of {', '.join(MEASUREMENTS)}")
    parser.add_argument("--skip-peer", action="store_true", help="measure Backline alone")
    parser.add_argument("--json", action="store_true", help="print JSON: seconds, bytes, rates and fractions of a core")
    options = parser.parse_args()
    chosen = [name.strip() for name in options.only.split(",")] if options.only else list(MEASUREMENTS)
    if unknown := [name for name in chosen if name not in MEASUREMENTS]:
        parser.error(f"there is no row {unknown[0]!r}; choose from {', '.join(MEASUREMENTS)}")
    if not options.skip_peer:
        peer.install()

    figures, failed = defaultdict(dict), []
    for name in chosen:
        try:
            for column, found in columns(MEASUREMENTS[name], options.skip_peer):
                for key, value in found.items():
                    figures[key][column] = value
        except Exception:  # One broken row should not cost the minutes spent on the others.
            traceback.print_exc()
            failed.append(name)
    judged = table.judge(figures)
    print(json.dumps(judged, indent=2) if options.json else table.markdown(judged))
    if failed:
        sys.exit(f"These could not be measured: {', '.join(failed)}")


if __name__ == "__main__":
    main()
