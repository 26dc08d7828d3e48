"""Reads dates as people write them, and refuses those that can be read in more than one way."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from typing import Literal, get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairhead.common.arrays import Ints
from fairhead.common.errors import InputError
from fairhead.data.values import matches, show

DateOrder = Literal["dmy", "mdy", "ymd"]
Precision = Literal["day", "week", "month", "quarter", "year"]

_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
MONTHS = {
    name[:length]: number
    for number, name in enumerate(_MONTH_NAMES.split(), start=1)
    for length in (3, 4, None)
}
_MOST_DATES = 200_000
_TIME = r"(?i)(,?\s+|T|_)(at )?\d\d?:\d\d.*$"
_CLOCK = (
    r"(?i)(?P<hour>\d\d?):(?P<minute>\d\d)(?::\d\d(?:[.,]\d+)?)?\s*(?P<half>[ap]m)?\s*(?P<zone>.*)$"
)
_OFFSET = r"(?i)(?:z|utc|gmt)?\s*(?:([+-])(\d\d?):?(\d\d)?)?(?:\s*[\[(].*[\])])?"
# Seconds since 1970, or their thousandths down to nanoseconds, from 2001 to 2096.
_UNIX_TIME = r"[1-3]\d{9}(\d{3}){0,3}(\.\d+)?"
# 2024013123 is a date with its hour, and no time in 2034.
_DATE_AND_DIGITS = r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])\d+"
_DECORATION = r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\W*|(?<=\d)(st|nd|rd|th)\b"

_YEAR, _NAME = r"(?P<y>(?:19|20)\d\d)", r"(?P<m>[a-z]{3,9})"
_ANY_YEAR, _SHORT_YEAR = r"(?P<y>(?:19|20)\d\d|\d\d)", r"(?P<y>\d\d)"
_MONTH, _DAY = r"(?P<m>\d\d?)", r"(?P<d>\d\d?)"
_FORMS = (
    f"{_YEAR} {_MONTH} {_DAY}",
    rf"{_YEAR}(?P<m>\d\d)(?P<d>\d\d)?",
    f"{_DAY} ?{_NAME} ?{_YEAR}",
    f"{_NAME} {_DAY} {_ANY_YEAR}",
    f"{_YEAR} {_NAME}(?: {_DAY})?",
    f"{_YEAR}(?: | ?m){_MONTH}",
    f"{_MONTH} {_YEAR}",
    f"{_NAME} ?{_YEAR}",
    f"{_YEAR} ?q(?P<q>[1-4])",
    f"q(?P<q>[1-4]) ?{_YEAR}",
    rf"{_YEAR} ?w(?P<w>\d\d?)",
    _YEAR,
)
_SHORT_YEAR_LAST = f"{_DAY} ?{_NAME} ?{_SHORT_YEAR}"
_FORMS_BY_ORDER: dict[DateOrder | None, tuple[str, ...]] = {
    None: (_SHORT_YEAR_LAST,),
    "dmy": (f"{_DAY} {_MONTH} {_ANY_YEAR}", _SHORT_YEAR_LAST),
    "mdy": (f"{_MONTH} {_DAY} {_ANY_YEAR}", _SHORT_YEAR_LAST),
    "ymd": (f"{_SHORT_YEAR} {_MONTH} {_DAY}", f"{_SHORT_YEAR} ?{_NAME} ?{_DAY}"),
}
_MONTH_AND_SHORT_YEAR = f"{_NAME} ?{_SHORT_YEAR}"
# A time, a weekday or an ending as in "10th" shows that the number in "Jan 10" is a day.
_NAMES_A_DAY = r"(?i).*\d:\d\d.*|(mon|tue|wed|thu|fri|sat|sun).*|.*\d(st|nd|rd|th)\b.*"
_FIRST_SHORT_YEAR = 1969


@dataclass(frozen=True)
class Dates:
    days: Ints
    """For each value, its first day, counted from 1970."""
    precisions: frozenset[Precision]
    assumption: str | None = None
    """How the values were read, if their form leaves that open."""


class NotADateError(ValueError):
    def __init__(self, place: int, reason: str = "") -> None:
        self.place, self.reason = place, reason


def readings(
    values: pa.Array, order: DateOrder | None, zone: str | None
) -> dict[DateOrder | None, Dates]:
    """Every way in which all of the text `values` are dates, by the order of their parts.

    The only key is `order` if no date depends on it. Raises `NotADateError` if there is no way.
    """
    if _all_match(values, _UNIX_TIME) and not _all_match(values, _DATE_AND_DIGITS):
        seconds = np.asarray(pc.utf8_slice_codeunits(values, 0, 10).cast(pa.int64()))
        assumption = f"times since 1970 in seconds or their fractions, in the zone {zone or 'UTC'}"
        return {None: Dates(_days_in(zone or "UTC", seconds), frozenset({"day"}), assumption)}
    written = pc.dictionary_encode(pc.replace_substring_regex(values, _TIME, ""))
    codes = np.asarray(written.indices)
    if len(written.dictionary) > _MOST_DATES:
        raise NotADateError(0, f"It has over {_MOST_DATES:,} different values.")
    texts = [_plain(text) for text in written.dictionary.to_pylist()]
    found: dict[DateOrder | None, Dates] = {}
    failed = []
    depends = any(re.fullmatch(r"\d\d? \d\d? \d+", text) for text in texts)
    months = [] if matches(values, _NAMES_A_DAY).any() else [_MONTH_AND_SHORT_YEAR]
    for each in get_args(DateOrder) if depends and not order else [order]:
        try:
            found[each] = _read(texts, codes, each, months)
        except NotADateError as error:
            failed.append(error.place)
    if not found:
        # The order that gets furthest is the likeliest, so its first fault is the one to show.
        reason = "" if order or not depends else "No order of day, month and year fits every row."
        raise NotADateError(int(np.argmax(codes == max(failed))), reason)
    if zone is None:
        return found
    return {
        each: Dates(_converted(values, dates.days, zone), dates.precisions, dates.assumption)
        for each, dates in found.items()
    }


def _all_match(values: pa.Array, pattern: str) -> bool:
    return bool(matches(values[:1], pattern).all() and matches(values, pattern).all())


def _plain(text: str) -> str:
    if re.fullmatch(r"\d{4}\.1", text):  # Read as a number, October has lost its zero.
        return text
    return re.sub(r"[-/.,_'\s]+", " ", re.sub(_DECORATION, "", text[:60].lower())).strip()


def _read(texts: Sequence[str], codes: Ints, order: DateOrder | None, more: Sequence[str]) -> Dates:
    forms = [*_FORMS, *_FORMS_BY_ORDER[order], *more]
    days, precisions, assumption = [], set[Precision](), None
    for place, text in enumerate(texts):
        found = next(filter(None, (re.fullmatch(form, text, re.ASCII) for form in forms)), None)
        if found is None or (read := _first_day(found.groupdict())) is None:
            raise NotADateError(place)
        if found.re.pattern == _MONTH_AND_SHORT_YEAR:
            assumption = "a month and a year, and not a month and a day"
        elif found.re.pattern == _SHORT_YEAR_LAST and order is None:
            assumption = "a day, a month and a year. If the year is first, set `over.date_order`"
        days.append(read[0])
        precisions.add(read[1])
    counted = np.array(days, dtype="datetime64[D]").astype(np.int64)
    return Dates(counted[codes], frozenset(precisions), assumption)


def _first_day(parts: dict[str, str | None]) -> tuple[date, Precision] | None:
    year = int(str(parts["y"]))
    if year < 100:
        year = _FIRST_SHORT_YEAR + (year - _FIRST_SHORT_YEAR) % 100
    with suppress(ValueError):  # There is no such day.
        if week := parts.get("w"):
            return date.fromisocalendar(year, int(week), 1), "week"
        if quarter := parts.get("q"):
            return date(year, 3 * int(quarter) - 2, 1), "quarter"
        if not (month := parts.get("m")):
            return date(year, 1, 1), "year"
        day = parts.get("d")
        return date(year, MONTHS.get(month) or int(month), int(day or 1)), "day" if day else "month"
    return None


def _converted(values: pa.Array, days: Ints, zone: str) -> Ints:
    """The days in `zone`. A time that names no zone is taken to be in it already."""
    clock = pc.extract_regex(values, _CLOCK)
    timed = np.flatnonzero(np.asarray(clock.is_valid()))
    hour, minute, half, suffix = clock.take(timed).flatten()
    suffixes = pc.dictionary_encode(suffix)
    offsets = np.zeros(len(suffixes.dictionary), dtype=np.int64)
    for place, text in enumerate(suffixes.dictionary.to_pylist()):
        if (found := re.fullmatch(_OFFSET, text[:60])) is None or text.startswith(("(", "[")):
            reason = (
                f"The zone {show(text)} is no offset such as +01:00, so it cannot be converted."
            )
            raise NotADateError(
                int(timed[np.argmax(np.asarray(suffixes.indices) == place)]), reason
            )
        sign, hh, mm = found.groups("0")
        offsets[place] = (-1 if sign == "-" else 1) * (60 * int(hh) + int(mm))
    hours, halves = np.asarray(hour.cast(pa.int64())), np.asarray(pc.ascii_lower(half))
    hours = np.where(halves == "", hours, hours % 12 + 12 * (halves == "pm"))
    minutes = (
        60 * hours + np.asarray(minute.cast(pa.int64())) - offsets[np.asarray(suffixes.indices)]
    )
    moved = _days_in(zone, 86_400 * days[timed] + 60 * minutes)
    converted = days.copy()
    converted[timed] = np.where(np.asarray(pc.equal(suffix, "")), days[timed], moved)
    return converted


def _days_in(zone: str, seconds: Ints) -> Ints:
    local = pc.local_timestamp(pa.array(seconds, pa.timestamp("s", zone)))
    return np.asarray(np.asarray(local.cast(pa.int64())) // 86_400)


def check_zone(zone: str, field: str) -> None:
    try:
        _days_in(zone, np.zeros(1, dtype=np.int64))
    except pa.ArrowInvalid as error:
        raise InputError(
            "unknown_time_zone",
            f"There is no time zone {zone!r}.",
            field=field,
            hint="Give a name from the tz database, such as 'UTC' or 'America/New_York'.",
        ) from error
