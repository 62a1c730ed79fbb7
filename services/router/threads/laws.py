"""The decisions about bots and threads, as pure functions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from shared.contracts.threads import Mode

MAX_STREAK = 20
MAX_THREAD_DEPTH = 3
MAX_BOT_DEPTH = 2
MAX_SUB_BOTS = 8
REPORT_BYTES = 1500
# An idle thread gives up its place after this long, when another waits for one.
YIELD_SECONDS = 1

MODES: tuple[str, ...] = get_args(Mode)
Starter = Literal["person", "launcher", "other"]
Step = Literal["wake", "sleep", "stop", "remove"]


def width(mode: str | None) -> int:
    return MODES.index(mode or "ask")


def modes_within(mode: str | None) -> list[str]:
    """To be tried in turn, since not every runtime has every mode. `plan` is never a stand-in for another."""
    return [*reversed(MODES[width("ask") : width(mode) + 1])] or ["plan"]


def makes_a_cycle(parents: Mapping[str, str | None], child: str, parent: str | None) -> bool:
    while parent and parent != child:
        parent = parents.get(parent)
    return parent == child


@dataclass(frozen=True)
class Verdict:
    streak: int
    report: bool
    last: bool


def judge_turn(*, reports: bool, streak: int, by: Starter, state: str, wrote: bool, hushed: bool) -> Verdict:
    """Whether the launcher hears of a turn's end. It has not heard of a failure, whatever was written before."""
    before = 0 if by == "person" else streak
    streak = before + (by == "launcher")
    is_open = reports and before < MAX_STREAK
    last = is_open and streak == MAX_STREAK
    echo = (wrote and state == "completed") or (hushed and state == "interrupted")
    return Verdict(streak, last or (is_open and not echo), last)


def cut(text: str, most_bytes: int) -> str:
    start = text.encode()[:most_bytes].decode(errors="ignore")
    return text if start == text else start + "…"


def one_line(text: str, most: int) -> str:
    line = " ".join(text[: most * 8].split())
    return line if len(line) <= most else line[: most - 1].rstrip() + "…"


@dataclass(frozen=True)
class Standing:
    """Of a bot or a thread that runs, or that something is to be done about."""

    id: str
    is_thread: bool
    running: bool
    wanted: bool = False
    idle_since: float | None = None
    archived: bool = False
    removing: bool = False
    under_way: bool = False
    """A step is being taken for it."""


def next_steps(
    everyone: Sequence[Standing], now: float, idle_seconds: float, most_threads: int
) -> tuple[dict[str, Step], float | None]:
    """What to do now, and in how many seconds to look again. Earlier threads get a free place first."""
    steps: dict[str, Step] = {}
    free = most_threads - sum(each.is_thread and (each.running or each.under_way) for each in everyone)
    idle = []
    for each in everyone:
        if each.under_way:
            continue
        if each.removing or (each.archived and each.running):
            steps[each.id] = "remove" if each.removing else "stop"
        elif each.running:
            idle += [] if each.idle_since is None else [(each.idle_since, each.is_thread, each.id)]
        elif each.wanted and not each.archived:
            if not each.is_thread or free > 0:
                steps[each.id] = "wake"
            free -= each.is_thread
    waits = []
    for since, is_thread, agent_id in sorted(idle):
        yields = is_thread and free < 0
        free += yields
        if (left := since + (min(YIELD_SECONDS, idle_seconds) if yields else idle_seconds) - now) <= 0:
            steps[agent_id] = "sleep"
        else:
            waits.append(left)
    return steps, min(waits, default=None)
