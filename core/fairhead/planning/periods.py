"""Sorts an audit's rows into the periods or sites of its `over` field."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date

import numpy as np
import pyarrow as pa

from fairhead.common.arrays import Ints, Mask
from fairhead.common.errors import InputError, Notice
from fairhead.common.population import UNKNOWN, LabelValue, Population
from fairhead.data.classes import label_key
from fairhead.data.dates import MONTHS, DateOrder, Dates, NotADateError, check_zone, readings
from fairhead.data.rows import Rows
from fairhead.data.spellings import near_duplicates
from fairhead.data.values import (
    NUMBER,
    Categories,
    matches,
    recode,
    show,
    show_some,
    without_markers,
)
from fairhead.spec.over import MAX_PERIODS, Every, Over

MAX_PERIOD_GROUPS = 10_000
"""The report holds every group's figures for every period."""

_FIELD = "over.column"
_NUMBERED = r"(day|week|wk|w|month|m|quarter|q|half|h|year|fy|period|p|wave|round)[ _#-]*(\d{1,9})"
_YEAR = r"(19|20)\d\d"
_EVERY_YEAR = ("week", "wk", "w", "month", "m", "quarter", "q", "half", "h")
_ONE_YEAR = "the periods of one year, from its start. Otherwise list them in `over.order`"
_NO_DATE = r"(?i:nat)|0000-00-00.*"
_MONDAY = 4
"""The first one after 1 January 1970."""


@dataclass(frozen=True)
class _Calendar:
    """Periods are numbered from 1970. Each has `length` of NumPy's `unit`, days or months."""

    unit: str
    length: int
    per_year: int
    runs: tuple[int, ...]
    holds: tuple[Every, ...]
    """The spans of time that lie wholly inside one period."""
    name: Callable[[date], str]
    origin: int = 0

    def numbers(self, days: Ints) -> Ints:
        units = days.astype("datetime64[D]").astype(f"datetime64[{self.unit}]").astype(np.int64)
        return (units - self.origin) // self.length

    def first_day(self, number: int) -> date:
        units = np.array(number * self.length + self.origin, dtype=f"datetime64[{self.unit}]")
        day: date = units.astype("datetime64[D]").item()
        return day


_RUNS = (3, 6, 12)
_CALENDARS: dict[Every, _Calendar] = {
    "day": _Calendar("D", 1, 366, (7, 30, 90), ("day",), date.isoformat),
    "week": _Calendar("D", 7, 53, (4, 13, 52), ("day", "week"), "{:%G-W%V}".format, _MONDAY),
    "month": _Calendar("M", 1, 12, _RUNS, ("day", "month"), "{:%Y-%m}".format),
    "quarter": _Calendar(
        "M", 3, 4, (2, 4), ("day", "month", "quarter"), lambda d: f"{d.year}-Q{(d.month + 2) // 3}"
    ),
    "year": _Calendar("M", 12, 1, (2,), ("day", "month", "quarter", "year"), "{:%Y}".format),
}


@dataclass(frozen=True)
class Periods:
    over: Over
    """With the order of its dates filled in."""
    names: Sequence[str]
    codes: Ints
    """Each row's index into `names`, or `UNKNOWN`."""
    is_ordered: bool = True
    starts: Sequence[date] = ()
    """With `every`, each period's first day, and then the day after the last period."""
    warnings: Sequence[Notice] = ()

    @property
    def noun(self) -> str:
        return self.over.every or ("period" if self.is_ordered else "site")

    @property
    def run_lengths(self) -> tuple[int, ...]:
        """How many periods in a row are pooled, to find a drift that no single one proves."""
        if self.over.every:
            return _CALENDARS[self.over.every].runs
        return _RUNS if self.is_ordered else ()

    @property
    def looks(self) -> int:
        """The most sets of rows that this audit and a year of reruns judge as one period.

        A finished period has the same rows in every rerun, so it counts once. Each rerun may also
        see an unfinished one. A site gains rows all the time, so it counts in every rerun.
        """
        reruns, every = self.over.reruns, self.over.every
        if not (self.is_ordered and reruns):
            return len(self.names) * (1 + reruns)
        return len(self.names) + (_CALENDARS[every].per_year if every else reruns) + reruns


def read_periods(over: Over, rows: Rows, population: Population) -> Periods:
    found = _read_values(over, rows, population.evaluated_rows)
    periods = _by_calendar(over, over.every, found) if over.every else _by_value(over, found)
    _check_size(periods, population)
    if over.immature_periods and not periods.is_ordered:
        raise InputError(
            "unordered_periods",
            f"The values of column {over.column!r} have no order, so none is the latest.",
            field="over.immature_periods",
            hint="List them from first to last in `over.order`.",
        )
    undated = np.count_nonzero(periods.codes[population.evaluated_rows] == UNKNOWN)
    message = (
        f"{undated:,} rows have no value in column {over.column!r}. They count in the figures for "
        f"all rows, and in no {periods.noun}."
    )
    about_undated = [Notice("undated_rows", message)] if undated else []
    return replace(periods, warnings=[*periods.warnings, *about_undated])


def _read_values(over: Over, rows: Rows, counted: Ints) -> Categories:
    """The values that occur in the counted rows."""
    found = rows.unmatched_categories(over.column, _FIELD)
    kept = np.bincount(found.codes[counted] + 1, minlength=len(found.keys) + 1)[1:] > 0
    # Among sites, NA may be North America.
    if over.every or rows.columns[over.column].type == "date":
        kept &= _is_filled(found)
    if not kept.any():
        message = f"Column {over.column!r} is empty in every audited row."
        raise InputError("no_periods", message, field=_FIELD, hint="Name another column.")
    return _among(found, kept)


def _is_filled(found: Categories) -> Mask:
    is_marker: Mask = np.asarray(without_markers(found.keys).is_null())
    return ~(is_marker | matches(found.keys, _NO_DATE))


def _among(found: Categories, kept: Mask) -> Categories:
    codes = recode(found.codes, np.where(kept, kept.cumsum() - 1, UNKNOWN))
    return Categories(found.keys.filter(kept), found.names.filter(kept), codes)


def _by_calendar(over: Over, every: Every, found: Categories) -> Periods:
    calendar = _CALENDARS[every]
    if over.time_zone:
        check_zone(over.time_zone, "over.time_zone")
    try:
        ways = readings(found.names, over.date_order, over.time_zone)
    except NotADateError as error:
        raise InputError(
            "not_a_date",
            f"Column {over.column!r} must hold dates, but {_cell(found, error.place)}. "
            f"{error.reason}".strip(),
            field=_FIELD,
            hint="Write dates like 2024-01-31, and not as a spreadsheet's day numbers, or leave "
            "the cell empty. For a column of periods or sites, leave `over.every` out.",
        ) from error
    over, dates = _only_reading(over, found, ways, calendar.numbers)
    if coarse := sorted(dates.precisions.difference(calendar.holds)):
        raise InputError(
            "dates_too_coarse",
            f"Column {over.column!r} names whole {coarse[0]}s, and one does not fit in a {every}.",
            field="over.every",
            hint="Leave `over.every` out to take the column's own periods.",
        )
    numbers = calendar.numbers(dates.days)
    first, count = int(numbers.min()), int(np.ptp(numbers)) + 1
    if count > MAX_PERIODS:
        raise InputError(
            "too_many_periods",
            f"Column {over.column!r} spans {count:,} {every}s, and the limit is {MAX_PERIODS}: "
            f"{_cell(found, numbers.argmin())}, and {_cell(found, numbers.argmax())}.",
            field="over.every",
            hint="Use longer periods or fewer rows. If a date is a slip, correct or empty it.",
        )
    starts = [calendar.first_day(first + place) for place in range(count + 1)]
    names, codes = list(map(calendar.name, starts[:-1])), recode(found.codes, numbers - first)
    return Periods(over, names, codes, starts=starts, warnings=_assumed(over, dates.assumption))


def _only_reading(
    over: Over,
    found: Categories,
    ways: Mapping[DateOrder | None, Dates],
    outcome: Callable[[Ints], Ints],
) -> tuple[Over, Dates]:
    """Refuses dates that can be read in several ways, unless all ways have the same `outcome`."""
    (order, dates), *others = ways.items()
    for other_order, other in others:
        if (differs := outcome(dates.days) != outcome(other.days)).any():
            place = int(differs.argmax())
            days = [np.datetime64(int(each.days[place]), "D") for each in (dates, other)]
            raise InputError(
                "ambiguous_dates",
                f"The dates in column {over.column!r} can be read in more than one way: "
                f"{_cell(found, place)}, which is {days[0]} as {order!r} and {days[1]} as "
                f"{other_order!r}.",
                field="over.date_order",
                hint=f"Set `over.date_order` to one of {show_some(ways)}.",
            )
    return over if others or not order else over.model_copy(update={"date_order": order}), dates


def _by_value(over: Over, found: Categories) -> Periods:
    if len(found.keys) > MAX_PERIODS:
        raise InputError(
            "too_many_periods",
            f"Column {over.column!r} has {len(found.keys):,} different values, and the limit is "
            f"{MAX_PERIODS}.",
            field=_FIELD,
            hint="If they are dates, set `over.every`. Otherwise merge some, or audit a part.",
        )
    if isinstance(over.order, list):
        return _as_listed(over, over.order, found)
    ranks, assumption = None, None
    if over.order is None and (is_filled := _is_filled(found)).any():
        over, ranks, assumption = _ranks(over, filled := _among(found, is_filled))
        found = found if ranks is None else filled
    names = found.names.to_pylist()
    warnings = [*near_duplicates(over.column, names), *_assumed(over, assumption)]
    ranked = sorted(
        range(len(names)), key=lambda at: (0 if ranks is None else ranks[at], _natural(names[at]))
    )
    codes = recode(found.codes, np.argsort(ranked))
    return Periods(over, [names[at] for at in ranked], codes, ranks is not None, warnings=warnings)


def _ranks(over: Over, found: Categories) -> tuple[Over, Sequence[float] | None, str | None]:
    """Numbers that put the values in order of time, if they have one, and what that assumes."""
    words = [name.lower().removesuffix(".") for name in found.names.to_pylist()]
    if matches(found.keys, rf"{NUMBER}|0\d").all():
        _refuse_dates_as_numbers(over, found)
        numbers = found.keys.cast(pa.float64()).to_pylist()
        # Values such as 2024.1 and 2024.10 are no numbers.
        return over, numbers if len(set(numbers)) == len(numbers) else None, None
    if all(word in MONTHS for word in words):
        return over, [MONTHS[word] for word in words], _ONE_YEAR
    numbered = [match for word in words if (match := re.fullmatch(_NUMBERED, word))]
    if len(numbered) == len(words) and len({match[1] for match in numbered}) == 1:
        assumption = _ONE_YEAR if numbered[0][1] in _EVERY_YEAR else None
        return over, [int(match[2]) for match in numbered], assumption
    try:
        ways = readings(found.names, over.date_order, None)
    except NotADateError:
        return over, None, None
    over, dates = _only_reading(over, found, ways, lambda days: np.sort(days).searchsorted(days))
    return over, dates.days.tolist(), dates.assumption


def _refuse_dates_as_numbers(over: Over, found: Categories) -> None:
    """By size, 2024.10 comes before 2024.9, and 1.2024 before 12.2023."""
    year_first = rf"{_YEAR}\.(1[0-2]|[1-9])"
    year_last = rf"(\d\d?(0[1-9]|1[0-2])|(1[0-2]|[1-9])\.?){_YEAR}|\d\d?\.20[1-9]"
    # Up to 2024.4, they may be quarters or terms, whose order is right.
    has_months = matches(found.keys, rf"{_YEAR}\.([5-9]|1[0-2])").any()
    if matches(found.keys, year_first if has_months else year_last).all():
        raise InputError(
            "ambiguous_dates",
            f"Column {over.column!r} holds numbers that look like dates, such as "
            f"{show_some(found.names.to_pylist(), most=3)}. Their order of size may not be their "
            "order in time.",
            field="over.order",
            hint="Write them like 2024-01, or list them from first to last in `over.order`. For "
            "sites, set it to 'none'.",
        )


def _as_listed(over: Over, order: Sequence[LabelValue], found: Categories) -> Periods:
    """Values that are listed before the first or after the last with rows are dropped."""
    places = {label_key(value): place for place, value in enumerate(order)}
    keys = list(map(label_key, found.names.to_pylist()))
    if len(places) < len(order):
        raise InputError("repeated_period", "A period is listed twice.", field="over.order")
    if unlisted := [key for key in keys if key not in places]:
        raise InputError(
            "unlisted_period",
            f"Column {over.column!r} holds {show_some(unlisted)}, which `over.order` lacks.",
            field="over.order",
            hint="List every value, from first to last.",
        )
    ranks = np.array([places[key] for key in keys])
    names = [str(value) for value in order[ranks.min() : ranks.max() + 1]]
    return Periods(over, names, recode(found.codes, ranks - ranks.min()))


def _natural(name: str) -> list[tuple[int, str]]:
    """Puts `site 2` before `site 10`."""
    pieces = re.split(r"([0-9]{1,18})", name.casefold())
    return [(int(piece), "") if place % 2 else (0, piece) for place, piece in enumerate(pieces)]


def _check_size(periods: Periods, population: Population) -> None:
    groups = sum(len(each.keys) for each in (population.grouping, *population.views))
    if len(periods.names) * groups > MAX_PERIOD_GROUPS:
        raise InputError(
            "too_many_periods",
            f"The audit would report {groups:,} groups in each of {len(periods.names):,} "
            f"{periods.noun}s, and the limit for their product is {MAX_PERIOD_GROUPS:,}.",
            field="over",
            hint="Use longer periods, or fewer groups.",
        )


def _assumed(over: Over, assumption: str | None) -> list[Notice]:
    message = f"The values of column {over.column!r} are taken to be {assumption}."
    return [Notice("dates_assumed", message)] if assumption else []


def _cell(found: Categories, place: int | np.integer) -> str:
    return f"row {np.argmax(found.codes == place)} has {show(found.names[int(place)].as_py())}"
