"""Time zones by the names that people give them."""

from contextlib import suppress
from datetime import datetime
from functools import cache
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from shared.errors import Invalid, nearest


def named_zone(name: str) -> ZoneInfo:
    """From an IANA name in any case, or from its city alone."""
    spelled = "_".join(name.split())
    if spelled.upper() in ("UTC", "GMT", "Z"):
        return ZoneInfo("UTC")
    # An abbreviation such as EST is a zone too, but one without the summer time that its user expects.
    if "/" in spelled:
        with suppress(ZoneInfoNotFoundError, ValueError, OSError):
            return ZoneInfo(spelled)
    known, wanted = _names(), f"/{spelled.lower()}"
    found = [each for each in known if f"/{each.lower()}".endswith(wanted)]
    # A city may have two names, as Istanbul has; "West" names several places.
    if len({datetime(2027, 7, 1, tzinfo=ZoneInfo(each)).utcoffset() for each in found}) == 1:
        return ZoneInfo(found[-1])
    close = ", ".join(found or nearest(spelled, known))
    raise Invalid(f"{name!r} names no one time zone; write it like Europe/Berlin. The nearest: {close}.")


@cache
def _names() -> list[str]:
    return sorted(name for name in available_timezones() if "/" in name and not name.startswith("Etc/"))
