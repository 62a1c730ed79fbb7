from datetime import UTC, datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from services.sources.routines import zones
from services.sources.routines.schedule import checked_cron, latest_slot, next_fire, preview
from services.sources.routines.when import parse_when
from shared.contracts.settings import Settings
from shared.errors import Invalid
from shared.zones import named_zone

NEW_YORK, TOKYO = ZoneInfo("America/New_York"), ZoneInfo("Asia/Tokyo")
ZONES = st.sampled_from(
    [
        NEW_YORK,
        TOKYO,
        *map(ZoneInfo, ["UTC", "Europe/Dublin", "Australia/Lord_Howe", "America/Havana", "Asia/Kathmandu"]),
    ]
)
CRONS = st.sampled_from(["30 1 * * *", "30 2 * * *", "0 0 * * *", "*/20 * * * *", "15 * * * *", "0,30 1-3 * * *"])
# The days before the clocks change in these zones.
CHANGES = st.sampled_from(["2027-03-13", "2027-11-06", "2027-03-27", "2027-10-30", "2027-04-03", "2027-10-02"])


def at(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()


STARTS = st.builds(lambda day, seconds: at(day) + seconds, CHANGES, st.integers(0, 36 * 3600))


@pytest.mark.parametrize(
    ("cron", "after", "times"),
    [
        ("30 1 * * *", "2027-11-07T00:00Z", ["2027-11-07T05:30", "2027-11-08T06:30"]),
        ("30 1 * * *", "2027-11-07T06:10Z", ["2027-11-08T06:30"]),
        ("30 2 * * *", "2027-03-14T00:00Z", ["2027-03-14T07:00", "2027-03-15T06:30"]),
        ("0 9 * * *", "2027-03-13", ["2027-03-13T14:00", "2027-03-14T13:00"]),
        ("0,30 2,3 * * *", "2027-03-14T00:00Z", ["2027-03-14T07:00", "2027-03-14T07:30"]),
        ("0 * * * *", "2027-11-07T04:30Z", ["2027-11-07T05:00", "2027-11-07T07:00"]),
        ("0 0 29 2 *", "2027-01-01", ["2028-02-29T05:00", "2032-02-29T05:00"]),
    ],
)
def test_new_york_as_the_clocks_change(cron, after, times):
    assert [each.timestamp() for each in preview(cron, NEW_YORK, after, len(times))] == [*map(at, times)]


@given(CRONS, ZONES, STARTS)
def test_a_slot_fires_once_and_none_is_left_out(cron, zone, start):
    """Against a clock that is read every minute."""
    minutes, hours = (
        {number for number in range(size) if _matches(field, number)}
        for field, size in zip(cron.split(), (60, 24), strict=False)
    )
    first, wanted, highest = start - start % 60, [], datetime.min
    for instant in range(int(first) - 7200, int(first) + 8 * 3600, 60):
        shown = datetime.fromtimestamp(instant, zone).replace(tzinfo=None)
        reached = range((shown - highest) // timedelta(minutes=1)) if instant > start else ()
        if any((slot := shown - timedelta(minutes=back)).minute in minutes and slot.hour in hours for back in reached):
            wanted.append(instant)
        highest = max(highest, shown)
    fired, due = [], next_fire(cron, zone, start)
    while due < first + 8 * 3600:
        fired.append(due)
        due = next_fire(cron, zone, start, latest_slot(due, zone))
    assert fired == wanted


def _matches(field, number):
    if field.startswith("*"):
        return number % int(field[2:] or 1) == 0
    return any(int(part.split("-")[0]) <= number <= int(part.split("-")[-1]) for part in field.split(","))


@given(CRONS, STARTS, st.lists(st.tuples(ZONES, st.integers(0, 10 * 86400)), min_size=1, max_size=8))
def test_downtime_and_travel_give_one_catch_up_and_repeat_no_slot(cron, start, stays):
    now, slots = start, []
    for zone, away in stays:
        now += away
        if next_fire(cron, zone, start, slots[-1] if slots else None) <= now:
            slots.append(latest_slot(now, zone))
        assert next_fire(cron, zone, start, slots[-1] if slots else None) > now
    assert all(earlier < later for earlier, later in pairwise(slots))


def test_moving_west_waits_and_moving_east_catches_up():
    long_ago, nine = at("2027-01-01"), datetime(2027, 6, 1, 9)
    assert next_fire("0 9 * * *", NEW_YORK, long_ago, fired=nine) == at("2027-06-02T13:00")
    assert next_fire("0 9 * * *", TOKYO, long_ago, fired=nine) == at("2027-06-02T00:00")


@pytest.mark.parametrize(
    ("typed", "line"),
    [
        ("@Daily", "0 0 * * *"),
        (" '30  9\t* * MON–FRI' ", "30 9 * * mon-fri"),
        ("0 9, 17 * January Friday - Sunday", "0 9,17 * jan fri-7"),
        ("0\u00a09 * * *\r\n", "0 9 * * *"),
    ],
)
def test_cron_lines_as_they_are_typed(typed, line):
    assert checked_cron(typed) == line


@pytest.mark.parametrize("typed", ["* * * *", "0 0 9 * * *", "60 * * * *", "0 9 31 2 *", "*/0 * * * *", "daily at 9"])
def test_a_wrong_cron_line_is_refused_with_an_example(typed):
    with pytest.raises(Invalid, match="as in '30 9"):
        checked_cron(typed)


MONDAY_NOON = at("2027-03-08T17:00")


@pytest.mark.parametrize(
    ("typed", "local"),
    [
        *(("in 20m", "03-08 12:20"), ("In 1 hour and 30 minutes", "03-08 13:30"), ("in half an hour", "03-08 12:30")),
        *(("in 2 days", "03-10 12:00"), ("1h30m", "03-08 13:30"), ("17:30", "03-08 17:30"), ("09:30", "03-09 09:30")),
        *(("tomorrow 9am", "03-09 09:00"), ("9 P.M. tomorrow", "03-09 21:00"), ("Tomorrow at noon", "03-09 12:00")),
        *(("monday 09:30", "03-15 09:30"), ("Mon, 5.30pm", "03-08 17:30"), ("on thurs at 12am", "03-11 00:00")),
        *(("2027-10-14T09:00", "10-14 09:00"), ("2027-10-14 9:00", "10-14 09:00"), ("midnight", "03-09 00:00")),
        *(("2027-10-14T09:00Z", "10-14 05:00"), ("2027-10-14 09:00:00 +02:00", "10-14 03:00")),
        *(("2027-10-14 09:00 UTC", "10-14 05:00"), ("Oct 14th, 2027 at 9am", "10-14 09:00")),
        *(("Thursday 14 October 17:00", "10-14 17:00"), ("１７：３０", "03-08 17:30"), ("5:30\u202fPM", "03-08 17:30")),
    ],
)
def test_times_as_they_are_typed(typed, local):
    assert (
        f"{datetime.fromtimestamp(parse_when(typed, MONDAY_NOON, NEW_YORK), NEW_YORK):%Y-%m-%d %H:%M}"
        == f"2027-{local}"
    )


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        *(("tomorrow", "no time of day"), ("tomorrow 9", "no time of day"), ("5:30", "morning or evening")),
        *(("01/02/2028 9am", "day or its month"), ("next friday 9am", "the one after"), ("today 9am", "has passed")),
        *(("friday midnight", "start or the end"), ("2027-03-14T02:30", "is skipped"), ("in 1 month", "no time")),
        *(("2027-11-07 01:30", "comes twice"), ("25:00", "does not exist"), ("friday 14 oct 9am", "is a Thursday")),
        *(("9am EST", "can read"), ("in 9999999999999 days", "100 years"), ("2027-02-30T09:00", "does not exist")),
    ],
)
def test_an_unclear_time_is_refused(typed, cause):
    with pytest.raises(Invalid, match=cause):
        parse_when(typed, MONDAY_NOON, NEW_YORK)


@given(
    st.lists(st.sampled_from(["in", "a", "9", "30", ":", "pm", "mon", "oct", "-", "2027", "h", "t", " "])).map("".join)
)
def test_any_text_is_a_coming_time_or_is_refused(typed):
    try:
        assert parse_when(typed, MONDAY_NOON, NEW_YORK) > MONDAY_NOON
    except Invalid as refusal:
        assert repr(typed) in str(refusal)


def test_zones_as_they_are_typed():
    assert {named_zone(name) for name in ("america/new_york", "New York", " America/New_York ")} == {NEW_YORK}
    for name in ("EST", "UTC+2", "Europe/Berlim", "../../etc/passwd", "America/"):
        with pytest.raises(Invalid, match="like Europe/Berlin"):
            named_zone(name)


def test_whose_word_on_the_zone_counts():
    said = {"person.tz": "Asia/Tokyo", "person.tz.device": "Europe/Paris", "tz.machine": "Africa/Cairo"}
    for key, name in list(said.items()):
        found = zones.chosen(Settings.model_validate(said), NEW_YORK)
        assert (found.person.key, found.source) == (name, key)
        del said[key]
    assert zones.chosen(Settings.model_validate({}), NEW_YORK).person == NEW_YORK
    assert zones.chosen(Settings.model_validate({}), None).person.key == "UTC"
