"""One-off times as people type them. One that could mean two moments is refused."""

import re
import unicodedata
from contextlib import suppress
from datetime import date, datetime, time, timedelta, tzinfo

from shared.errors import Invalid

EXAMPLES = "Write it like 'in 20m', '17:30', 'tomorrow 9am', 'monday 09:30' or '2027-10-14T09:00'."
LONGEST_SECONDS = 100 * 365 * 86400
WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_UNIT = r"s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:(?:ou)?rs?)?|d(?:ays?)?|w(?:eeks?)?"
_SPAN = rf"(\d+(?:\.\d+)?|an? |half an? ) ?({_UNIT})"
_ISO = re.compile(r"\d{4}-\d\d-\d\d[t ]\d\d:\d\d(:\d\d(\.\d+)?)? ?(z|utc|[+-]\d\d(:?\d\d)?)?")
_CLOCK = re.compile(
    r"(?<![\w:./-])(?:(?P<noon>noon|midday)|(?P<midnight>midnight)"
    r"|(?P<hour>\d\d?)(?:[:.h](?P<minute>\d\d)(?::(?P<second>\d\d))?)?(?: ?(?P<half>[ap])\.?m\.?|(?(minute)|(?!))))"
    r"(?![\w:./-])"
)
_DATE = re.compile(r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)")
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?"
_NAMED_DATES = (rf"{_DAY} (?:of )?(?P<month>[a-z]+)\.?", rf"(?P<month>[a-z]+)\.? {_DAY}")


class _Unclear(Exception):
    pass


def parse_when(typed: str, now: float, zone: tzinfo) -> float:
    words = unicodedata.normalize("NFKC", typed).lower().strip("\"'“”‘’. \t\r\n")
    text = " ".join(word for word in re.split(r"\s+|,(?!\d)", words) if word not in ("", "at", "on", "the", "and"))
    try:
        instant = now + span if (span := _span(text)) is not None else _moment(text, datetime.fromtimestamp(now, zone))
    except _Unclear as unclear:
        raise Invalid(f"{typed!r} {unclear}. {EXAMPLES}") from None
    except (ValueError, OverflowError):
        raise Invalid(f"{typed!r} names a day or a time that does not exist. {EXAMPLES}") from None
    if instant <= now:
        raise Invalid(f"{typed!r} has passed: it is {datetime.fromtimestamp(now, zone):%Y-%m-%d %H:%M} in {zone}.")
    if instant > now + LONGEST_SECONDS:
        raise Invalid(f"{typed!r} is more than 100 years away. {EXAMPLES}")
    return instant


def _span(text: str) -> float | None:
    if not re.fullmatch(rf"(?:in |\+)?(?:{_SPAN} ?)+(?:from now)?", text):
        return None
    parts = re.findall(_SPAN, text)
    return sum(
        _UNITS[unit[0]] * (0.5 if amount[0] == "h" else 1 if amount[0] == "a" else float(amount))
        for amount, unit in parts
    )


def _moment(text: str, now: datetime) -> float:
    if _ISO.fullmatch(text):
        given = datetime.fromisoformat(re.sub(r" ?utc| (?=[z+-])", lambda end: "z" * ("u" in end[0]), text).upper())
        return given.timestamp() if given.tzinfo else _only_instant(given.replace(tzinfo=now.tzinfo))
    if not (clock := _CLOCK.search(text)):
        raise _Unclear("has no time of day with am, pm or minutes")
    day = " ".join((text[: clock.start()] + text[clock.end() :]).split())
    if clock["midnight"] and day:
        raise _Unclear("could be the start or the end of that day")
    of_day = _time_of_day(clock, on_24_hours=bool(_DATE.fullmatch(day)))
    choices = [datetime.combine(each, of_day, now.tzinfo) for each in _days(day, now.date())]
    return _only_instant(next((each for each in choices if each > now), choices[-1]))


def _time_of_day(clock: re.Match[str], on_24_hours: bool) -> time:
    if not clock["hour"]:
        return time(12 if clock["noon"] else 0)
    hour = int(clock["hour"])
    if clock["half"]:
        if not 1 <= hour <= 12:
            raise ValueError
        hour = hour % 12 + 12 * (clock["half"] == "p")
    elif len(clock["hour"]) == 1 and hour and not on_24_hours:
        raise _Unclear(f"could be morning or evening; say 0{clock[0]}, {clock[0]}am or {clock[0]}pm")
    return time(hour, int(clock["minute"] or 0), int(clock["second"] or 0))


def _named(word: str, names: tuple[str, ...]) -> int | None:
    return next((number for number, name in enumerate(names) if len(word) >= 3 and name.startswith(word)), None)


def _days(words: str, today: date) -> list[date]:
    """The days that these words can mean, of which the first still to come is meant."""
    if ahead := {"": (0, 1), "today": (0,), "tomorrow": (1,), "day after tomorrow": (2,)}.get(words):
        return [today + timedelta(days) for days in ahead]
    first, _, rest = words.removeprefix("this ").partition(" ")
    if first == "next" and _named(rest, WEEKDAYS) is not None:
        raise _Unclear(f"could be the coming {rest} or the one after; leave out 'next', or give the date")
    if (weekday := _named(first, WEEKDAYS)) is None:
        return _dates(words, today)
    if not rest:
        return [today + timedelta((weekday - today.weekday()) % 7 + days) for days in (0, 7)]
    coming = next((each for each in _dates(rest, today) if each >= today), None)
    if coming and coming.weekday() != weekday:
        raise _Unclear(f"names two days: {coming} is a {WEEKDAYS[coming.weekday()].title()}")
    return _dates(rest, today)


def _dates(words: str, today: date) -> list[date]:
    if found := _DATE.fullmatch(words):
        return [date(int(found["year"]), int(found["month"]), int(found["day"]))]
    for form in _NAMED_DATES:
        found = re.fullmatch(rf"{form}(?: (?P<year>\d{{4}}))?", words)
        if found and (month := _named(found["month"], MONTHS)) is not None:
            dates = []
            for year in [int(found["year"])] if found["year"] else (today.year, today.year + 1):
                with suppress(ValueError):  # 29 February may be in one of them alone.
                    dates.append(date(year, month + 1, int(found["day"])))
            if not dates:
                raise ValueError
            return dates
    if re.fullmatch(r"\d\d?[-/.]\d\d?([-/.]\d*)?", words):
        raise _Unclear("could have its day or its month first; start with the year")
    raise _Unclear("is not a time that Backline can read")


def _only_instant(local: datetime) -> float:
    first, second = (local.replace(fold=fold) for fold in (0, 1))
    if first.utcoffset() != second.utcoffset():
        fate = "comes twice" if first.timestamp() < second.timestamp() else "is skipped"
        either = " or ".join(each.isoformat(timespec="minutes") for each in (first, second))
        raise _Unclear(f"{fate} in {local.tzinfo}, as the clocks change; say {either}")
    return first.timestamp()
