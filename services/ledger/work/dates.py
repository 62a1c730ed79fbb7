"""Due dates, as people spell them. One that could be two days is refused."""

import re
from datetime import date

from shared.contracts.task_board import DateOrder
from shared.errors import Invalid

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_MONTH = "(?:sept|" + "|".join(f"{name[:3]}(?:{name[3:]})?" for name in _MONTHS) + r")\.?"
_DAY, _YEAR = r"\d{1,2}(?:st|nd|rd|th|\.)?", r"(?:19|20|21)\d\d"
_WEEKDAY = r"(?:(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?\.?,? )?"
_TIME = r"(?:(?:t|,? (?:at )?)\d{1,2}(?::\d\d){1,2}(?:\.\d+)?(?: ?[ap]m| ?utc|z|[+-]\d\d:?\d\d)?)?"
_DAY_AND_MONTH = rf"(?:{_DAY}(?: of |[ /-])?{_MONTH}|{_MONTH}[ /-]?{_DAY})"
_WHOLE = rf"{_YEAR}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]{_YEAR}|{_DAY_AND_MONTH},?[ /-]{_YEAR}"
# These could be a version or a sum, so in a title they count only after a word such as "due".
_PARTIAL = rf"{_DAY_AND_MONTH}(?:-\d\d)?|\d\d?[-/.]\d\d?[-/.]\d\d|(?<!by )\d\d?/\d\d?|{_YEAR}\d{{4}}"
_DUE = r"(?:@?\b(?:due(?: date| on| by)?|deadline|by|until|before)\b|📅|🗓\ufe0f?|📆|⏰|@)[:=( *_`]{0,8}"
_DATE = re.compile(rf"{_WEEKDAY}(?P<date>{_WHOLE}|{_PARTIAL}){_TIME}", re.IGNORECASE)
_AT_THE_END = re.compile(
    rf"(?P<opening>[(\[{{*_`]{{0,3}}(?P<due>{_DUE})?)(?<![^\W_])(?<![/.#=])(?<!\w-){_DATE.pattern}"
    r"(?P<closing>[)\]}*_`]{0,3})[.!]?$",
    re.IGNORECASE,
)


def read(typed: str, today: date, order: DateOrder | None = None) -> date:
    if not (found := _DATE.fullmatch(" ".join(typed.split()))):
        raise Invalid(f"{typed!r} is not a date; write it as YYYY-MM-DD.")
    text = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", found["date"].lower())
    numbers = [int(number) for number in re.findall(r"\d+", text)]
    if name := re.search("|".join(month[:3] for month in _MONTHS), text):
        day, *years = numbers
        month = [month[:3] for month in _MONTHS].index(name[0]) + 1
    elif numbers[0] > 1000:
        *years, month, day = numbers
    else:
        day, month, *years = numbers
        order = order or ("dmy" if "." in text or day > 12 or day == month else "mdy" if month > 12 else None)
        if not order:
            raise Invalid(
                f"{typed!r} could be day first or month first; write it as YYYY-MM-DD, or give the date order."
            )
        day, month = (day, month) if order == "dmy" else (month, day)
    # With no year it is the next such day, or one that is up to two months overdue.
    for year in [years[0] + 2000 * (years[0] < 100)] if years else range(today.year - 1, today.year + 5):
        try:
            if (today - (due := date(year, month, day))).days <= 60 or years:
                return due
        except ValueError:
            continue
    raise Invalid(f"There is no such day as {typed!r}; write it as YYYY-MM-DD.")


def split_off(title: str) -> tuple[str, str | None]:
    """A title without the due date at its end, and that date as it was typed."""
    found = _AT_THE_END.search(title, max(0, len(title) - 80))
    if not found or not (found["due"] or re.fullmatch(_WHOLE, found["date"], re.IGNORECASE)):
        return title, None
    rest = title[: found.start()].rstrip(" ,;:|-–—")
    if found["closing"] == ")" and "(" not in found["opening"]:
        rest += ")" * ("(" in rest)  # The date was the end of a longer aside.
    return (rest, found["date"]) if rest else (title, None)
