"""Compares a column's rows with a summary of a model's training rows.

Rows are sorted into bins. The shares that are compared are those of each bin, and of the first two
bins together, the first three, and so on. The last bin holds the empty cells.
"""

import math
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from fairhead.common.arrays import Floats, Ints, Mask
from fairhead.metrics.intervals.margins import bonferroni, clopper_pearson, divide

LEAST_BIN_ROWS = 10
"""A summary names no value and no range that fewer rows have."""
LEAST_SHARE_SHIFT = 0.05
LEAST_MEAN_SHIFT = 0.2
"""In standard deviations."""
_DECILES = np.arange(1, 10) / 10


def choose_edges(values: Floats) -> list[float]:
    """Round numbers near the deciles. Being round, they give away no row's value."""
    ordered = np.sort(values[~np.isnan(values)].astype(np.float32))
    count, reach = len(ordered), max(LEAST_BIN_ROWS // 2, len(ordered) // 100)
    deciles = ordered[(_DECILES * count).astype(np.intp)] if count else ordered
    # A value that many rows share is cut off on both sides.
    cuts = np.union1d(ordered.searchsorted(deciles), ordered.searchsorted(deciles, "right"))
    edges: list[float] = []
    below, least = 0, max(LEAST_BIN_ROWS, 2 * reach)
    for cut in cuts[(cuts >= reach) & (cuts <= count - reach)]:
        edge = _roundest(float(ordered[cut - reach]), float(ordered[cut + reach - 1]))
        under = int(ordered.searchsorted(np.float32(edge)))
        if under - below >= least and count - under >= LEAST_BIN_ROWS:
            edges.append(edge)
            below = under
    common = [float(each) for each in deciles if np.count_nonzero(ordered == each) >= least]
    return _closed(edges, common[0], common[-1]) if common else edges


def _closed(edges: list[float], lowest: float, highest: float) -> list[float]:
    """Adds an edge beyond a common value that lies in the first or last bin.

    Otherwise no change could be seen in a flag that was seldom set, or from 0 to a code such as -1.
    """

    def step(value: float) -> float:
        return 10.0 ** (math.floor(math.log10(max(abs(value), 1))) - 3)

    first = _roundest(lowest - step(lowest), lowest)
    last = _roundest(highest + step(highest) / 2, highest + 1.5 * step(highest))
    before = [first] if not edges or np.float32(edges[0]) > lowest else []
    after = [last] if not edges or np.float32(edges[-1]) <= highest else []
    return [*before, *edges, *after]


def _roundest(low: float, high: float) -> float:
    """The number with the fewest digits that is above `low` and at most `high`, in float32."""
    if low < 0 <= high:
        return 0.0
    first = -math.ceil(math.log10(max(abs(low), abs(high))))
    candidates = (round((low + high) / 2, digits) for digits in range(first + 1, first + 9))
    ends = (round(high, digits) for digits in range(first + 1, first + 9))
    found = (each for pair in zip(candidates, ends, strict=True) for each in pair)
    with np.errstate(over="ignore"):
        return next((each for each in found if low < np.float32(each) <= high), high)


def bins_of(values: Floats, edges: list[float]) -> Ints:
    """A bin includes its lower edge. In float32, a value falls alike from either precision."""
    with np.errstate(over="ignore"):
        bins = np.array(edges, dtype=np.float32).searchsorted(values.astype(np.float32), "right")
    return np.where(np.isnan(values), len(edges) + 1, bins)


@cache
def bin_sets(bins: int) -> Mask:
    """[set, bin]: the sets of bins whose shares are compared."""
    leading = np.tri(bins, dtype=bool)[1 : bins - 2]
    return np.vstack([np.eye(bins, dtype=bool), leading])


@dataclass(frozen=True, eq=False)
class Slices:
    """Rows, each in one slice such as a period. Rows of one cluster are taken to be identical."""

    codes: Ints
    count: int
    clusters: Ints | None

    @classmethod
    def whole(cls, rows: int, clusters: Ints | None) -> "Slices":
        return cls(np.zeros(rows, dtype=np.intp), 1, clusters)

    @cached_property
    def _company(self) -> Floats:
        """For each row, how many rows of its slice are in its cluster."""
        if self.clusters is None:
            return np.ones(len(self.codes))
        pairs = self.clusters.astype(np.int64) * self.count + self.codes
        _, places, sizes = np.unique(pairs, return_inverse=True, return_counts=True)
        return np.asarray(sizes[places], dtype=np.float64)

    def shares(self, bins: Ints, bin_count: int) -> tuple[Floats, Floats]:
        """Shares by [slice, bin], and the least number of independent rows in each slice."""
        cells, shape = self.codes * bin_count + bins, (self.count, bin_count)
        rows, company = (
            np.bincount(cells, weights, math.prod(shape)).reshape(shape)
            for weights in (None, self._company)
        )
        total, sets = rows.sum(axis=1, keepdims=True), bin_sets(bin_count).T
        shares, all_company = divide(rows, total), company.sum(axis=1, keepdims=True)
        inside, share = company @ sets, shares @ sets
        squares = (1 - share) ** 2 * inside + share**2 * (all_company - inside)
        # Large clusters may all lie in one set, whose share is then less sure than the others.
        by_set = np.where(squares > 1e-9, divide(share * (1 - share), squares), np.inf)
        worth = np.minimum(divide(np.ones(1), all_company), by_set).min(axis=1)
        return shares, worth * total[:, 0] ** 2

    def means(self, values: Floats) -> tuple[Floats, Floats, Floats]:
        """Each slice's mean and variance, and how many independent rows it is worth."""
        known = ~np.isnan(values)
        rows, sums, squares, company = (
            np.bincount(self.codes[known], weights[known], self.count).astype(np.float64)
            for weights in (np.ones(len(values)), values, values**2, self._company)
        )
        mean = divide(sums, rows)
        return mean, divide(squares, rows) - mean**2, divide(rows**2, company)


@dataclass(frozen=True)
class Shifts:
    """Arrays have an entry for each slice, which is NaN if it has no rows."""

    training: Floats
    value: Floats
    drifted: Mask
    sets: Ints
    """For shares, the one of `bin_sets` that they describe."""

    @property
    def sizes(self) -> Floats:
        return np.asarray(np.abs(self.value - self.training))


def share_shifts(
    trained: Floats, trained_rows: float, slices: Slices, bins: Ints, z: float
) -> Shifts:
    """`z` is the quantile of a two-sided test that allows for all looks but those at the sets."""
    sets = bin_sets(len(trained))
    shares, rows = slices.shares(bins, len(trained))
    now = (shares @ sets.T).clip(0, 1)
    before = np.broadcast_to((sets @ trained).clip(0, 1), now.shape)
    moved, z = np.abs(now - before), bonferroni(z, len(sets))
    is_large = moved.round(12) >= LEAST_SHARE_SHIFT
    # Turned so that the share has risen, it must exceed the old one by both margins together.
    rose = (now > before)[is_large]
    higher, lower = (np.where(rose, each[is_large], 1 - each[is_large]) for each in (now, before))
    margins = np.hypot(
        clopper_pearson(higher, rows[np.nonzero(is_large)[0]], -z),
        clopper_pearson(lower, trained_rows, z),
    )
    is_proven = np.zeros_like(is_large)
    is_proven[is_large] = moved[is_large] > margins
    chosen = np.nan_to_num(moved + is_proven).round(12).argmax(axis=1)
    place = np.arange(slices.count), chosen
    return Shifts(before[place], now[place], is_proven.any(axis=1), chosen)


def mean_shifts(standardised: Floats, trained_rows: float, slices: Slices, z: float) -> Shifts:
    """For values whose training mean was 0, with a standard deviation of 1."""
    mean, variance, rows = slices.means(standardised)
    spread = np.maximum(variance, 1)
    least = np.maximum(z * np.sqrt(spread / rows + spread / trained_rows), LEAST_MEAN_SHIFT)
    zeros = np.zeros(slices.count)
    return Shifts(zeros, mean, np.abs(mean) >= least, zeros.astype(np.intp))
