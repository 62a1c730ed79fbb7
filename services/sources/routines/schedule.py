"""When a cron line fires. A slot is a time on the wall clock, with no zone, and fires once at most."""

import re
from bisect import bisect_left
from datetime import UTC, datetime, timedelta, tzinfo
from functools import lru_cache

from cronsim import CronSim, CronSimError

from shared.errors import Invalid

SHORTHANDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_HOW = "Give minute, hour, day, month and weekday, as in '30 9 * * mon-fri' or '*/15 * * * *', or give @daily."
_LONG_NAMES = re.compile(
    r"\b(?:(?:sun|mon|tues|wednes|thurs|fri|satur)day|tues|thurs?|january|february|march|april|june|july|august"
    r"|sept(?:ember)?|october|november|december)\b"
)


def checked_cron(typed: str) -> str:
    line = re.sub(r"\s*[-–—]\s*", "-", re.sub(r"\s*,\s*", ",", typed.lower().strip().strip("\"'`“”‘’")))
    line = " ".join(_LONG_NAMES.sub(lambda name: name[0][:3], line).split())
    line = SHORTHANDS.get(line, line).replace("-sun", "-7")  # Sunday ends a range as 7, and starts one as 0.
    if (fields := len(line.split())) != 5:
        raise Invalid(f"{typed!r} is not a cron line: it has {fields} fields, not 5. {_HOW}")
    try:
        next(CronSim(line, datetime(2027, 1, 1)))
    except CronSimError as error:
        raise Invalid(f"{typed!r} is not a cron line: {str(error).lower()}. {_HOW}") from None
    except StopIteration:
        raise Invalid(f"{typed!r} names no day that exists, so it would never fire. {_HOW}") from None
    return line


def _wall(instant: float, zone: tzinfo) -> datetime:
    return datetime.fromtimestamp(instant, zone).replace(tzinfo=None)


def latest_slot(instant: float, zone: tzinfo) -> datetime:
    """The latest minute that the clock has shown. While an hour is repeated, that is the end of the hour."""
    slot = _wall(instant, zone).replace(second=0, microsecond=0)
    while slot.fold and first_showing(slot + timedelta(minutes=1), zone) <= instant:
        slot = (slot + timedelta(minutes=1)).replace(fold=1)
    return slot.replace(fold=0)


def first_showing(slot: datetime, zone: tzinfo) -> float:
    """For a slot that the clock skips, the moment at which it jumps."""
    usual, other = (int(slot.replace(tzinfo=zone, fold=fold).timestamp()) for fold in (0, 1))
    if usual <= other:
        return usual
    return other + bisect_left(range(other, usual), slot, key=lambda instant: _wall(instant, zone))


@lru_cache(maxsize=4096)
def _next_slot(cron: str, after: datetime) -> datetime:
    return next(CronSim(cron, after))


def next_fire(cron: str, zone: tzinfo, since: float, fired: datetime | None = None) -> float:
    """For a routine that began at `since`, and last fired when its clock showed `fired`, in whatever zone."""
    return first_showing(_next_slot(cron, max(latest_slot(since, zone), fired or datetime.min)), zone)


def preview(cron: str, zone: tzinfo, after: str | None, count: int) -> list[datetime]:
    line, times = checked_cron(cron), []
    try:
        start = datetime.fromisoformat(after.upper()) if after and after != "now" else datetime.now(UTC)
        instant = (start if start.tzinfo else start.replace(tzinfo=zone)).timestamp()
        for _ in range(count):
            times.append(datetime.fromtimestamp(instant := next_fire(line, zone, instant), UTC))
    except (ValueError, OverflowError, StopIteration):
        raise Invalid(f"{after!r} is not a time to start from; write it like 2027-03-14T00:00:00Z.") from None
    return times
