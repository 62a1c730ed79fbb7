"""One listing of panes, whenever tmux reports a change and at each safety sweep."""

import time
from collections import defaultdict
from contextlib import suppress

from prometheus_client import Counter

from services.terminal.context import Terminal
from services.terminal.tmux.control import Control
from services.terminal.tmux.pane import Listed, list_panes
from services.terminal.watcher import Watcher
from shared.errors import TryLater
from shared.topic import Topic
from shared.waiting import wait_for

topic = Topic[Terminal]()

SWEEPS = Counter("backline_sweeps", "Listings of every pane.")


@topic.at_start
async def start(terminal: Terminal) -> None:
    terminal.spawn(_sweep_forever(terminal))
    terminal.spawn(_follow_settings(terminal))


async def _follow_settings(terminal: Terminal) -> None:
    while True:
        await terminal.settings_changes.next.wait()
        terminal.panes_changed.set()


async def _sweep_forever(terminal: Terminal) -> None:
    while True:
        await wait_for(terminal.panes_changed, terminal.settings.timing_monitor_interval_seconds)
        terminal.panes_changed.clear()
        SWEEPS.inc()
        servers: defaultdict[Control, list[Watcher]] = defaultdict(list)
        for watcher in terminal.watchers.values():
            servers[watcher.pane.control].append(watcher)
        for control, watchers in servers.items():
            panes: dict[str, Listed] = {}
            with suppress(TryLater):
                panes = await list_panes(control) if control.connected else {}
            for watcher in watchers:
                if _may_have_changed(watcher, panes.get(watcher.pane.id)):
                    watcher.wake()


def _may_have_changed(watcher: Watcher, listed: Listed | None) -> bool:
    if not listed or listed.exit or listed.pid != watcher.pane.pid:
        return True
    # tmux keeps whole seconds, so output in the second of the last look may have come after it.
    return watcher.looked_at < listed.last_output + 1 <= time.time()
