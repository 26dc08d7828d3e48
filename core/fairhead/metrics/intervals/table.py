"""Estimates by rate and group, with their margins of error."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import ndtr, stdtrit

from fairhead.common.arrays import Floats, Ints, Mask
from fairhead.metrics.intervals.links import RowLinks
from fairhead.metrics.intervals.margins import (
    Estimate,
    Real,
    combine,
    correlate,
    divide,
    share_margin,
    small_sample_factor,
)

# Variances are padded as if this many more rows could differ. Without that, two models that agree
# on a few rows would look perfectly correlated, and a few equal distances would have no spread.
UNSEEN_ROWS = 2


@dataclass(frozen=True, eq=False)
class Table:
    """Arrays are [rate, group], and NaN where an entry is undefined."""

    links: RowLinks
    value: Floats
    rows: Floats
    variance: Floats
    influence: Floats
    """Each link's contribution to the sampling error of its entry."""
    reach: Callable[[float, Real], Floats]
    """Gives the margin at a quantile `z`, if each entry had `growth` times as many rows."""
    _margins: dict[float, Floats] = field(default_factory=dict, init=False)
    _correlations: dict[int, Floats] = field(default_factory=dict, init=False)

    def margin(self, z: float) -> Floats:
        if z not in self._margins:
            self._margins[z] = self.reach(z, 1.0)
        return self._margins[z]

    def bound(self, z: float) -> Floats:
        return self.value + self.margin(z) if z > 0 else self.value - self.margin(z)

    def covariance(self, other: Estimate) -> Floats:
        return self.links.total(self.influence * other.influence[self.links.units])

    def correlation_between_groups(self, rates: Ints) -> Real:
        """[rate, group, group]. It is 0 unless groups share rows or clusters."""
        if not self.links.spans_groups:
            return 0.0
        for rate in set(rates.tolist()) - self._correlations.keys():
            products = self.links.products_between_groups(self.influence, rate)
            variance = self.variance[rate]
            self._correlations[rate] = correlate(products, variance[:, None], variance)
        return np.stack([self._correlations[rate] for rate in rates.tolist()])

    def only(self) -> Estimate:
        """The entry of a table that has just one."""
        return Estimate(
            self.value.item(),
            self.links.by_unit(self.influence, np.ones((1, 1))),
            self.variance.item(),
            lambda z: self.margin(z).item(),
        )

    def over(self, scale: float) -> "Table":
        return replace(
            self,
            value=self.value / scale,
            variance=self.variance / scale**2,
            influence=self.influence / scale,
            reach=lambda z, growth: self.reach(z, growth) / scale,
        )

    def grown(self, factor: Floats) -> "Table":
        """The same table, with the margins that `factor` times as many rows would give."""
        grown = replace(self, reach=lambda z, growth: self.reach(z, growth * factor))
        grown._correlations.update(self._correlations)
        return grown

    def minus(self, other: "Table") -> "Table":
        """The paired difference from another model's table on the same rows."""
        squares = self.links.total_of_squares
        influence = self.influence - other.influence
        covariance = (squares(self.influence) + squares(other.influence) - squares(influence)) / 2
        correlation = correlate(-covariance, self.variance, other.variance)
        return replace(
            self,
            value=self.value - other.value,
            variance=np.maximum(self.variance + other.variance - 2 * covariance, 0),
            influence=influence,
            reach=lambda z, growth: combine(
                self.reach(z, growth), other.reach(-z, growth), correlation
            ),
        )


def shares(links: RowLinks, hits: Mask) -> Table:
    value = divide(links.total(links.weights * hits), links.weight)
    deviations = links.weights * (hits - value.ravel()[links.entries])
    influence = deviations / links.weight.ravel()[links.entries]
    return bounded(links, value, influence, links.effective, links.independent())


def bounded(
    links: RowLinks, value: Floats, influence: Floats, most: Floats, independent: Floats
) -> Table:
    """Bounds a statistic between 0 and 1 with Wilson's interval at an effective sample size.

    The size is capped at `most`, because the variance is underestimated when no heavily weighted
    row happens to be an error. When the data vary little, the size is shrunk towards `independent`,
    the size if the rows of each cluster were identical.
    """
    rows = links.rows
    independent = np.where(np.isnan(value), np.nan, independent)
    spread = value * (1 - value)
    size = independent
    if (independent < rows).any():
        variance = links.total_of_squares(influence)
        few_units = small_sample_factor(np.fmax(independent - 1, 1))
        prior = 0.5 / independent
        estimated = (spread + prior) / (variance * few_units + prior / independent)
        least = np.fmin(independent, divide(spread, variance))
        size = np.where(np.isnan(value), np.nan, np.clip(estimated, least, most))
    padded = spread / size + UNSEEN_ROWS / independent**2
    return Table(
        links,
        value,
        rows,
        padded,
        influence,
        lambda z, growth: share_margin(value, size * growth, z),
    )


def means(links: RowLinks, values: Floats, members: Mask) -> Table:
    """The members' mean distance. Student's bounds are set on its logarithm, for the skew."""
    rows = links.total(members)
    weights = links.weights * members
    weight = links.total(weights)
    value = divide(links.total(values * weights), weight)
    deviations = weights * (values - value.ravel()[links.entries])
    influence = np.where(members, deviations / weight.ravel()[links.entries], 0.0)
    independent = np.maximum(links.independent(members), 1)
    variance = links.total_of_squares(influence) * (1 + 1 / np.maximum(independent - 1, 1))
    variance = variance + UNSEEN_ROWS * (value / independent) ** 2
    relative_error = np.sqrt(variance) / np.where(value > 0, value, 1)
    # Satterthwaite's idea: a variance that a few outliers dominate has few degrees of freedom.
    degrees = np.fmin(independent + UNSEEN_ROWS - 1, links.contributors(influence) + UNSEEN_ROWS)

    def reach(z: float, growth: Real) -> Floats:
        step = stdtrit(degrees * growth, ndtr(abs(z))) * relative_error / np.sqrt(growth)
        return np.asarray(value * np.abs(np.expm1(np.copysign(np.minimum(step, 20), z))))

    return Table(links, value, rows, variance, influence, reach)


def average(
    links: RowLinks,
    values: Floats,
    variances: Floats,
    margins: Callable[[float], Floats],
    influence: Floats,
) -> Table:
    """Each group's mean over classes of `values` [class, group]; `influence` is the mean's."""
    count = len(values)
    variance = links.total_of_squares(influence)
    apart = variances.sum(axis=0, keepdims=True) / count**2
    padded = np.maximum(variance, apart)

    def reach(z: float, growth: Real) -> Floats:
        together = np.sqrt((margins(z) ** 2).sum(axis=0) * padded / apart) / count
        # A class's interval is narrow on the side near 0 or 1. The mean is nearly normal, so its
        # margin is at least the normal one.
        return np.asarray(np.maximum(together, abs(z) * np.sqrt(variance)) / np.sqrt(growth))

    value = values.mean(axis=0, keepdims=True)
    return Table(links, value, links.rows, padded, influence, reach)
