"""How many rows it takes to decide whether a budget is kept."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr

from fairhead.common.arrays import Floats, Mask
from fairhead.metrics.confusion import RateSet
from fairhead.metrics.intervals.contrasts import Contrasts, Floors
from fairhead.metrics.intervals.margins import ONE_SIDED, combine, wilson
from fairhead.metrics.intervals.measure import Measure

MOST_ROWS = 10_000_000


@dataclass(frozen=True)
class Need:
    group: int
    labels: Mask
    more_rows: int


def rows_to_settle(measure: Measure, rates: RateSet, budget: float) -> list[Need] | None:
    """The further rows that would let the test confirm or refute the budget.

    It assumes that the estimates stay as they are, and adds rows to the smallest cells first. It
    returns None if the estimate is so near the budget that no likely number of rows would do.
    """
    contrasts = measure.contrasts
    if contrasts is None:
        return None
    limit = measure.sign * budget
    within = contrasts.value <= limit
    _, strata = np.unique(rates.given, axis=0, return_inverse=True)
    open_entries = _blocking(measure, contrasts, limit) if within else _leading(contrasts)
    needs = []
    for stratum in np.unique(strata[open_entries.any(axis=1)]):
        in_stratum = (strata == stratum)[:, None]
        growing = open_entries & in_stratum
        part = replace(contrasts, compared=growing) if within else contrasts
        level = _level(measure, part, growing, limit, within)
        if level is None:
            return None
        rate = int(in_stratum.argmax())
        short = np.ceil(level - contrasts.table.rows[rate])
        groups = np.flatnonzero(growing.any(axis=0) & (short > 0))
        needs += [Need(int(group), rates.given[rate], int(short[group])) for group in groups]
    return needs


def confirmable_gap(sizes: list[Floats], rate: float, power: float) -> float:
    """The smallest budget that a model with no true gap is `met` at, with probability `power`.

    `sizes` holds, for each rate, the rows of the groups that it compares. The chances of the
    pairs' failures are added, which is exact for one pair and cautious for more.
    """
    margins, errors = [], []
    for rows in sizes:
        pairs = ~np.eye(len(rows), dtype=bool)
        up, down = wilson(rate, rows, ONE_SIDED), wilson(rate, rows, -ONE_SIDED)
        margins.append(combine(up[:, None], down, 0.0)[pairs])
        errors.append(np.sqrt(rate * (1 - rate) * (1 / rows[:, None] + 1 / rows))[pairs])
    margin, error = np.concatenate(margins), np.concatenate(errors)
    return _least(lambda budget: ndtr((margin - budget) / error).sum() <= 1 - power, 1e-5, 1.0)


def _blocking(measure: Measure, contrasts: Contrasts, limit: float) -> Mask:
    """The entries of every contrast whose bound is beyond the limit."""
    if measure.smooth is not None:
        return contrasts.compared
    blocking = np.zeros_like(contrasts.compared)
    for rate in np.flatnonzero(contrasts.ceilings(ONE_SIDED) > limit):
        terms = contrasts.terms(np.array([rate]), ONE_SIDED)
        beyond = (terms.valid & (terms.value + terms.margin > limit))[0]
        blocking[rate] = beyond.any(axis=1)
        if not isinstance(contrasts, Floors):
            blocking[rate] |= beyond.any(axis=0)
    return blocking


def _leading(contrasts: Contrasts) -> Mask:
    rate, first, second = contrasts.leader
    entries = np.zeros_like(contrasts.compared)
    entries[rate, first if isinstance(contrasts, Floors) else [first, second]] = True
    return entries


def _level(
    measure: Measure, contrasts: Contrasts, growing: Mask, limit: float, within: bool
) -> float | None:
    """The least number of rows that the `growing` entries must each have."""
    table = contrasts.table

    def settles(level: float) -> bool:
        factor = np.where(growing, np.maximum(level / table.rows.clip(1), 1), 1.0)
        grown = replace(contrasts, table=table.grown(factor))
        offset = smooth = measure.smooth
        if smooth is not None:
            shrink = np.sqrt(table.rows[growing].sum() / (table.rows * factor)[growing].sum())
            offset = replace(smooth, margin=lambda z: shrink * smooth.margin(z))
        if within:
            return grown.bound(ONE_SIDED, offset) <= limit
        return grown.bound(-ONE_SIDED, offset) > limit

    return _least(settles, 1.0, MOST_ROWS) if settles(MOST_ROWS) else None


def _least(suffices: Callable[[float], bool], low: float, high: float) -> float:
    """The least value that suffices, to half a percent by bisection, or else `high`."""
    while high > low * 1.005:
        middle = (low * high) ** 0.5
        low, high = (low, middle) if suffices(middle) else (middle, high)
    return high
