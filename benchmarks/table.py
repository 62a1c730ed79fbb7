"""The rows, their targets, and the Markdown table."""

from collections.abc import Callable
from dataclasses import dataclass


def duration(seconds):
    return f"{seconds:.1f} s" if seconds >= 1 else f"{seconds * 1000:.{1 if seconds < 0.1 else 0}f} ms"


def rate(count):
    return f"{count:,.0f}"


def share(fraction):
    return f"{fraction * 100:.2f} %"


def megabytes(size):
    return f"{size / 1e6:.0f} MB"


@dataclass
class Row:
    """It has one kind of target: `faster` times the peer's speed, `within` times its cost, or `under` seconds."""

    work: str
    show: Callable = duration
    faster: float = 0
    within: float = 0
    under: float = 0

    def ratio(self, ours, theirs):
        return ours / theirs if self.within or self.show is rate else theirs / ours

    def target(self):
        if self.under:
            return "none" if self.show is rate else f"under {self.under} s"
        return f"{self.faster}× faster" if self.faster else f"at most {self.within}× as much"

    def is_met(self, ours, ratio):
        if self.under:
            return ours < self.under
        return ratio and (ratio >= self.faster if self.faster else ratio <= self.within)


ROWS = {
    "post_median": Row("POST → submitted in an idle agent, median", faster=10),
    "post_p99": Row("The same, p99", faster=5),
    "claude": Row("The same through real Claude Code, until the model is called", faster=4),
    "turn": Row("Turn ends → next queued message submitted", faster=10),
    "drain": Row("Drain 50 queued messages", faster=20),
    "accepts_1": Row("Durable accepts a second, 1 client", rate, faster=5),
    "accepts_16": Row("Durable accepts a second, 16 clients", rate, faster=15),
    "fanout": Row("One message each to 20 agents", faster=5),
    "webhook": Row("GitHub webhook → submitted, median", faster=8),
    "burst_slowest": Row("The slowest answer in a burst of 1,000 webhooks", under=10),
    "burst_whole": Row("The whole burst", under=10),
    "quiet": Row("Quota used by five polls of 100 quiet repositories", rate, under=1),
    "tell": Row("`tell` as a whole command", faster=5),
    "status": Row("`status` as a whole command", faster=5),
    "help": Row("`--help` as a whole command", faster=5),
    "hook": Row("One hook call", faster=5),
    "dead": Row("Dead agent → alert", under=1),
    "idle_cpu": Row("Idle CPU with 50 agents, of one core", share, within=0.5),
    "memory": Row("Memory (PSS) with 50 agents", megabytes, within=1.5),
    "start": Row("Cold start", within=1.5),
}


def judge(figures):
    """Add the ratio, target and verdict to each row's figures. Where the tuned peer ran, they are against it."""
    judged = {}
    for key, found in figures.items():
        row, ours, theirs = ROWS[key], found["backline"], found.get("tuned", found.get("peer"))
        ratio = theirs and row.ratio(ours, theirs)
        target = row.target() + (" than tuned" if "tuned" in found else "")
        judged[key] = found | {"ratio": ratio, "target": target, "met": row.is_met(ours, ratio)}
    return judged


def markdown(judged):
    lines = ["| Work | Backline | Peer | Ratio | Target | Result |", "|---|---|---|---|---|---|"]
    for key, found in judged.items():
        row, ratio = ROWS[key], found["ratio"]
        peer = [
            prefix + row.show(found[column])
            for column, prefix in (("peer", ""), ("peer_over", "over "), ("tuned", "tuned "))
            if column in found
        ]
        cells = [
            row.work + (f" (a bare paste: {row.show(found['bare'])})" if "bare" in found else ""),
            row.show(found["backline"]),
            "; ".join(peer),
            "" if ratio is None else f"{ratio:.2f}× as much" if row.within else f"{ratio:,.1f}× faster",
            found["target"],
            {True: "met", False: "short", None: ""}[found["met"]],
        ]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)
