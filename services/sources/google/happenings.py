"""Calendar events: from a tool's arguments to Google's fields, and from those to words."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from services.sources.google.calls import Json
from services.sources.google.composing import addresses
from services.sources.subscriptions.base import one_line
from shared.contracts.google import EventFields
from shared.errors import Invalid

DAY, HOUR = timedelta(days=1), timedelta(hours=1)


def zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise Invalid(f"{name!r} is not a time zone; name one like Europe/Paris.") from None


def when(text: str, local: ZoneInfo) -> date:
    """A `date` for a whole day, and otherwise a `datetime` with its zone."""
    if not re.match(r"(19|[2-8]\d)\d\d", text):
        text = "unreadable"
    with suppress(ValueError):
        return date.fromisoformat(text)
    try:
        given = datetime.fromisoformat(text.upper())
    except ValueError:
        raise Invalid("A time is written like 2027-03-01T14:00, and a whole day like 2027-03-01.") from None
    if given.tzinfo:
        return given.astimezone(local)
    if given.replace(tzinfo=local).utcoffset() != given.replace(tzinfo=local, fold=1).utcoffset():
        raise Invalid(f"The clocks change at {text} in {local.key}, so it is skipped or repeated; add its offset.")
    return given.replace(tzinfo=local)


def instant(text: str, local: ZoneInfo, *, is_end: bool) -> str:
    if not isinstance(given := when(text, local), datetime):
        given = datetime.combine(given + DAY * is_end, time(), local)
    return given.isoformat()


def _read(field: Json, local: ZoneInfo | None = None) -> date:
    if field.get("date"):
        return date.fromisoformat(field["date"])
    given = datetime.fromisoformat(field["dateTime"])
    local = local or (zone(field["timeZone"]) if field.get("timeZone") else None)
    return (given.astimezone(local) if given.tzinfo else given.replace(tzinfo=local)) if local else given


def _absolute(value: date) -> date:
    """Python subtracts and compares times in one zone by the wall clock."""
    return value.astimezone(UTC) if isinstance(value, datetime) else value


def _written(value: date, local: ZoneInfo) -> Json:
    """A patch merges into the old object, so the other kind's fields are cleared."""
    if isinstance(value, datetime):
        return {"dateTime": value.astimezone(local).isoformat(), "timeZone": local.key, "date": None}
    return {"date": value.isoformat(), "dateTime": None, "timeZone": None}


def _span(request: EventFields, old: Json, local: ZoneInfo) -> Json:
    start = when(request.start, local) if request.start else _read(old["start"], local)
    timed = isinstance(start, datetime)
    if request.end:
        end = when(request.end, local)
        if isinstance(end, datetime) != timed:
            raise Invalid("`start` and `end` are both times, or both dates for whole days; give them alike.")
        end += DAY * (not timed)  # Google's end is the day after the last.
    elif old and bool(old["start"].get("dateTime")) == timed:
        end = _absolute(start) + (_absolute(_read(old["end"])) - _absolute(_read(old["start"])))
    else:
        end = _absolute(start) + (HOUR if timed else DAY)
    if _absolute(end) < _absolute(start) + DAY * (not timed):
        raise Invalid("`end` is before `start`; check both.")
    return {"start": _written(start, local), "end": _written(end, local)}


def fields_of(request: EventFields, old: Json, local: ZoneInfo) -> Json:
    """Only those that were given. `old` is empty for a new event."""
    plain = {"summary": request.title, "location": request.location, "description": request.description}
    fields: Json = {name: value for name, value in plain.items() if value is not None}
    if request.start or request.end or request.time_zone:
        span = _span(request, old, local)
        fields |= span if old else {side: {k: v for k, v in value.items() if v} for side, value in span.items()}
    if request.attendees is not None:
        known = {each.get("email", "").lower(): each for each in old.get("attendees", ())}  # With their answers.
        wanted = {each.addr_spec.lower(): each.addr_spec for each in addresses("attendees", request.attendees)}
        fields["attendees"] = [known.get(key, {"email": address}) for key, address in wanted.items()]
    if request.reminders is not None:
        fields["reminders"] = {"useDefault": False, "overrides": [each.model_dump() for each in request.reminders]}
    if request.recurrence is not None:
        rules = [f"RRULE:{each}".upper() if each.upper().startswith("FREQ=") else each for each in request.recurrence]
        if not all(re.match(r"(RRULE|EXRULE|RDATE|EXDATE)[:;]", rule) for rule in rules):
            raise Invalid("`recurrence` takes lines like RRULE:FREQ=WEEKLY;COUNT=4, RDATE:… and EXDATE:….")
        fields["recurrence"] = rules
    return fields


def _time(event: Json) -> str:
    start, end = _read(event["start"]), _read(event["end"])
    if not isinstance(start, datetime):
        return f"{start:%a %Y-%m-%d}" + f" to {end - DAY:%a %Y-%m-%d}" * (end - DAY > start) + ", all day"
    named = event["start"].get("timeZone")
    return f"{start:%a %Y-%m-%d %H:%M} to {end:%a %Y-%m-%d %H:%M} ({f'{named}, ' if named else ''}UTC{start:%z})"


def facts(event: Json) -> dict[str, str]:
    reminders = event.get("reminders", {"useDefault": True})
    alerts = sorted(f"{each['method']} {each['minutes']} min before" for each in reminders.get("overrides") or ())
    lines = {
        "title": event.get("summary", ""),
        "time": _time(event),
        "repeats": "; ".join(event.get("recurrence", ())),
        "place": event.get("location", ""),
        "alerts": "the calendar's defaults" if reminders.get("useDefault") else ", ".join(alerts) or "none",
        "attendees": ", ".join(sorted(each.get("email", "") for each in event.get("attendees", ()))),
    }
    described = event.get("description", "").replace("\0", "")
    return {name: one_line(text, len(text)) for name, text in lines.items()} | {"description": described}


def _indented(text: str) -> str:
    """So that no line of a description can pass for another field."""
    return "\n    ".join(text.splitlines())


def in_words(event: Json) -> list[str]:
    return [f"{name.title()}: {_indented(text)}" for name, text in facts(event).items() if text]


def change_in_words(old: Json, new: Json) -> list[str]:
    before = facts(old)
    return [
        f"{name.title()}: {_indented(before[name]) or '(none)'} => {_indented(text) or '(none)'}"
        for name, text in facts(new).items()
        if text != before[name]
    ]
