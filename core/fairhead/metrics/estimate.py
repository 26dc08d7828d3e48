"""A smooth statistic that can be added to others measured on the same rows."""

from collections.abc import Callable
from dataclasses import dataclass

from fairhead.arrays import Floats
from fairhead.metrics.margins import combine, correlate


@dataclass(frozen=True, eq=False)
class Estimate:
    value: float
    influence: Floats
    """Each independent unit's (cluster's or row's) share of the error. The product of two
    estimates' influences is their covariance."""
    variance: float
    margin: Callable[[float], float]

    def bound(self, z: float) -> float:
        return self.value + (self.margin(z) if z > 0 else -self.margin(z))

    def times(self, factor: float, plus: float = 0.0) -> "Estimate":
        side = 1 if factor > 0 else -1
        return Estimate(
            self.value * factor + plus,
            self.influence * factor,
            self.variance * factor**2,
            lambda z: abs(factor) * self.margin(side * z),
        )


def add(*terms: Estimate | None) -> Estimate | None:
    """The sum of those terms that are present."""
    total = None
    for term in terms:
        if term is not None:
            total = term if total is None else _sum(total, term)
    return total


def times(estimate: Estimate | None, factor: float) -> Estimate | None:
    return None if estimate is None else estimate.times(factor)


def _sum(first: Estimate, second: Estimate) -> Estimate:
    covariance = float(first.influence @ second.influence)
    correlation = correlate(covariance, first.variance, second.variance)
    return Estimate(
        first.value + second.value,
        first.influence + second.influence,
        max(first.variance + second.variance + 2 * covariance, 0.0),
        lambda z: float(combine(first.margin(z), second.margin(z), correlation)),
    )
