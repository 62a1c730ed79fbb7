"""When a usage limit ends, from the words of its error."""

import re
from contextlib import suppress
from datetime import datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_DAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_AMOUNT = r"(\d{1,6}(?:\.\d+)?) ?(d|h|m(?!s|illi|onth)|s)[a-z]*"
_AFTER = re.compile(rf"(?i)(?:again|retry|resets?) (?:in|after) ((?:{_AMOUNT}(?:,? and |,? ?))+)")
_AT = re.compile(
    rf"(?i)(?:again (?:at|on)|resets?(?: at| on)?) (?:(?P<weekday>{'|'.join(_DAYS)})[a-z]*,? (?:at )?)?"
    rf"(?:(?P<month>{'|'.join(_MONTHS)})[a-z]* (?P<day>\d\d?)(?:st|nd|rd|th)?"
    r"(?:,? (?P<year>\d{4}))?,? (?:at )?)?(?P<hour>\d\d?)(?=:|\s?[ap]m)(?::(?P<minute>\d\d))?\s?(?P<half>[ap]m)?"
    r"(?: \((?P<zone>[\w/+-]+)\)| (?P<utc>GMT|UTC)(?P<hours>[+-]\d\d?)?(?::(?P<minutes>\d\d))?)?"
)


def resets_at(error: str, seen_at: float) -> float | None:
    """`seen_at` is when the error appeared. A time with no zone is this host's, as the CLI's is."""
    if after := _AFTER.search(error):
        amounts = re.findall(_AMOUNT, after[1].lower())
        return seen_at + sum(float(amount) * _SECONDS[unit] for amount, unit in amounts)
    if at := _AT.search(error):
        with suppress(ValueError, KeyError, OSError):  # No such time or zone.
            return _next(at, seen_at)
    return None


def _next(at: re.Match[str], seen_at: float) -> float:
    hour = int(at["hour"]) % 12 + 12 * (at["half"].lower() == "pm") if at["half"] else int(at["hour"])
    now = datetime.fromtimestamp(seen_at, _zone(at))
    # The seconds are not shown, so only the minute's end is sure to be past the reset.
    then = now.replace(hour=hour, minute=int(at["minute"] or 0), second=59, microsecond=0)
    if not at["month"]:
        if at["weekday"]:
            then += timedelta(days=(_DAYS.index(at["weekday"].lower()) - now.weekday()) % 7)
        following = then + timedelta(days=7 if at["weekday"] else 1)
        return (then if then.timestamp() > seen_at - 1 else following).timestamp() + 1
    month = _MONTHS.index(at["month"].lower()) + 1
    year = int(at["year"] or now.year + (month < now.month))
    return then.replace(year=year, month=month, day=int(at["day"])).timestamp() + 1


def _zone(at: re.Match[str]) -> tzinfo | None:
    if at["utc"]:
        hours = at["hours"] or "+0"
        return timezone(timedelta(hours=int(hours), minutes=int(hours[0] + (at["minutes"] or "0"))))
    return ZoneInfo(at["zone"]) if at["zone"] else None
