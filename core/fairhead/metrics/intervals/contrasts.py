"""Metrics that are the largest of many contrasts, such as the widest gap between two groups.

The largest observed contrast is biased upward, so each side is bounded in its own way. The upper
bound is the largest of the contrasts' upper bounds: it holds whenever the truly largest
contrast's does, so needs no correction. The lower bound is the largest of lower bounds that are
corrected to hold all together.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Self

import numpy as np

from fairhead.common.arrays import Floats, Ints, Mask
from fairhead.metrics.intervals.margins import (
    ONE_SIDED,
    Estimate,
    Real,
    bonferroni,
    combine,
    correlate,
)
from fairhead.metrics.intervals.table import Table

CONTRASTS_AT_ONCE = 20_000


@dataclass(frozen=True)
class Terms:
    """The contrasts of some rates. Arrays broadcast to [rate, first group, second group]."""

    valid: Mask
    value: Floats
    margin: Floats
    variance: Floats
    slopes: tuple[Real, Real]
    """Of the contrast, in the first group's rate and in the second's."""


@dataclass(frozen=True, eq=False)
class Contrasts(ABC):
    table: Table
    compared: Mask
    """[rate, group]"""
    families: Mask | None = None
    """[family, group]. Only groups of one family make a pair. By default, all do."""

    @property
    @abstractmethod
    def count(self) -> int: ...

    @abstractmethod
    def by_rate(self) -> Floats:
        """Each rate's largest contrast, or minus infinity if it has none."""

    @abstractmethod
    def terms(self, rates: Ints, z: float) -> Terms: ...

    def ceilings(self, z: float) -> Floats:
        """For each rate, a figure that its bounds do not exceed. It lets `bound` skip rates."""
        return np.where(self.compared.any(axis=1), np.inf, -np.inf)

    def minus(self, other: "Contrasts") -> Self | None:
        """Each contrast's change from another model, where that is a contrast of the same kind."""
        if not np.array_equal(self.compared, other.compared):
            return None
        return replace(self, table=self.table.minus(other.table))

    @cached_property
    def value(self) -> float:
        return float(self.by_rate().max())

    @cached_property
    def leader(self) -> tuple[int, int, int]:
        """The rate and the two groups of the largest observed contrast."""
        rate = int(self.by_rate().argmax())
        terms = self.terms(np.array([rate]), ONE_SIDED)
        values = np.where(terms.valid, terms.value, -np.inf)
        _, first, second = np.unravel_index(values.argmax(), values.shape)
        return rate, int(first), int(second)

    @cached_property
    def leading(self) -> Estimate:
        """The largest observed contrast, with no correction for having picked the largest."""
        rate, first, second = self.leader
        rates, place = np.array([rate]), (0, first, second)
        terms = self.terms(rates, ONE_SIDED)
        weights = np.zeros(self.compared.shape)
        for group, slope in zip((first, second), terms.slopes, strict=True):
            weights[rate, group] += np.broadcast_to(slope, terms.valid.shape)[place]
        return Estimate(
            self.value,
            self.table.links.by_unit(self.table.influence, weights),
            float(terms.variance[place]),
            cache(lambda z: float(self.terms(rates, z).margin[place])),
        )

    def bound(self, z: float, offset: Estimate | None = None) -> float:
        """A bound on the largest true contrast plus `offset`."""
        z = z if z > 0 else bonferroni(z, self.count)
        side = 1 if z > 0 else -1
        extra = offset.margin(z) if offset else 0.0
        shared = self.table.covariance(offset) if offset else None
        ceilings = self.ceilings(z) + max(side * extra, 0)
        order = np.argsort(-ceilings)
        step = max(1, CONTRASTS_AT_ONCE // self.compared.shape[1] ** 2)
        best = -np.inf
        for start in range(0, len(order), step):
            rates = order[start : start + step]
            if ceilings[rates[0]] <= best:
                break
            terms = self.terms(rates, z)
            margin = terms.margin
            if offset and shared is not None:
                first, second = _pairs(shared[rates])
                covariance = terms.slopes[0] * first
                if margin.shape[2] > 1:
                    covariance = covariance + terms.slopes[1] * second
                correlation = correlate(covariance, terms.variance, offset.variance)
                margin = combine(margin, extra, np.clip(correlation, -1, 1))
            bounds = terms.value + side * margin
            best = max(best, float(bounds.max(where=terms.valid, initial=-np.inf)))
        return best + (offset.value if offset else 0.0)

    @cached_property
    def _by_family(self) -> Mask:
        """[family, rate, group]: those that are compared."""
        return (
            self.compared[None] if self.families is None else self.families[:, None] & self.compared
        )

    def _highest(self, values: Floats) -> Floats:
        """[family, rate]"""
        return np.asarray(np.where(self._by_family, values, -np.inf).max(axis=2))

    def _lowest(self, values: Floats) -> Floats:
        return -self._highest(-values)


class Floors(Contrasts):
    """The contrasts of a floor. Each is a rate negated, so the largest is the lowest rate."""

    @property
    def count(self) -> int:
        return int(self.compared.sum())

    def by_rate(self) -> Floats:
        return np.asarray(self._highest(-self.table.value).max(axis=0))

    def terms(self, rates: Ints, z: float) -> Terms:
        place = (rates, slice(None), None)
        table = self.table
        margin = table.margin(-z)[place]
        return Terms(
            self.compared[place], -table.value[place], margin, table.variance[place], (-1.0, 0.0)
        )


class Pairwise(Contrasts):
    @property
    def count(self) -> int:
        groups = self._by_family.sum(axis=2)
        return int((groups * (groups - 1)).sum())

    def _valid(self, rates: Ints) -> Mask:
        compared = self.compared[rates]
        different = ~np.eye(compared.shape[1], dtype=bool)
        if self.families is not None:
            different &= self.families.T @ self.families
        return compared[:, :, None] & compared[:, None, :] & different

    def _largest(self, by_family: Floats) -> Floats:
        """From [family, rate] to [rate], leaving out the families that have no pair."""
        return np.asarray(np.where(self._by_family.sum(axis=2) > 1, by_family, -np.inf).max(axis=0))

    def _variance(self, rates: Ints, slopes: tuple[Real, Real], correlation: Real) -> Floats:
        first, second = _pairs(np.sqrt(self.table.variance[rates]))
        return combine(slopes[0] * first, slopes[1] * second, correlation) ** 2


class Ranges(Pairwise):
    """One group's rate minus another's, with Newcombe's bounds."""

    def by_rate(self) -> Floats:
        return self._largest(self._highest(self.table.value) - self._lowest(self.table.value))

    def ceilings(self, z: float) -> Floats:
        # Two margins combine to between 0.7 and 1 times their sum. Correlated ones may give less,
        # but that only risks skipping a lower bound, and the rest hold without it.
        table, reach = self.table, 1.0 if z > 0 else -0.7
        highest = self._highest(table.value + reach * table.margin(z))
        return self._largest(highest - self._lowest(table.value - reach * table.margin(-z)))

    def terms(self, rates: Ints, z: float) -> Terms:
        table = self.table
        first, second = _pairs(table.value[rates])
        correlation = table.correlation_between_groups(rates)
        margin = combine(
            table.margin(z)[rates, :, None], table.margin(-z)[rates, None, :], -correlation
        )
        variance = self._variance(rates, (1.0, -1.0), correlation)
        return Terms(self._valid(rates), first - second, margin, variance, (1.0, -1.0))


class Ratios(Pairwise):
    """The ratios between groups' rates. Each is negated, so the largest is the lowest ratio."""

    def by_rate(self) -> Floats:
        lowest, highest = self._lowest(self.table.value), self._highest(self.table.value)
        ratios = np.divide(lowest, highest, out=np.full_like(lowest, np.inf), where=highest > 0)
        return self._largest(-ratios)

    def minus(self, other: Contrasts) -> None:
        return None

    def terms(self, rates: Ints, z: float) -> Terms:
        table = self.table
        top, bottom = _pairs(table.value[rates])
        valid = self._valid(rates) & (bottom > 0)
        bottom = np.where(bottom > 0, bottom, np.nan)
        ratio = top / bottom
        correlation = table.correlation_between_groups(rates)
        top_margin, bottom_margin = table.margin(-z)[rates, :, None], table.margin(z)[rates, None]
        # Fieller's idea: the bound is the r at which top - r * bottom lies one margin from zero.
        a = bottom**2 - bottom_margin**2
        b = top * bottom - correlation * top_margin * bottom_margin
        c = top**2 - top_margin**2
        reach = b + np.sqrt(np.maximum(b * b - a * c, 0))
        tiny = 1e-30
        if z > 0:
            bound = np.maximum(c, 0) / np.maximum(reach, tiny)
        else:
            bound = np.maximum(reach, 1e6 * tiny) / np.maximum(a, tiny)
        slopes = (-1 / bottom, ratio / bottom)
        variance = self._variance(rates, slopes, correlation)
        return Terms(valid, -ratio, np.abs(bound - ratio), variance, slopes)


def _pairs(values: Floats) -> tuple[Floats, Floats]:
    return values[:, :, None], values[:, None, :]
