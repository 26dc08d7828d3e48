"""Margins of error.

Throughout, `z` is a normal quantile whose sign picks the side: a margin at `z > 0` reaches up
from the estimate, and one at `z < 0` reaches down. Margins are never negative.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import betaincinv, ndtr, ndtri, stdtrit

from fairhead.common.arrays import Floats, Ints

Real = Floats | float

TWO_SIDED = float(ndtri(0.975))
ONE_SIDED = float(ndtri(0.95))
_FAR_TAIL = 2.0


def exact(value: float) -> float:
    """Removes floating-point error, so that 0.6 / 0.75 is exactly 0.8 and meets a limit of 0.8."""
    short = round(float(value), 6)
    return (short if abs(short - value) < 1e-12 else float(value)) + 0.0


def divide(numerator: Floats | Ints, denominator: Floats | Ints) -> Floats:
    """NaN where the denominator is 0."""
    return np.asarray(numerator / np.where(denominator == 0, np.nan, denominator))


def bonferroni(z: float, comparisons: int) -> float:
    """Corrects the quantile `z` so that this many bounds hold together at its confidence level."""
    return float(np.copysign(ndtri(ndtr(-abs(z)) / comparisons), z))


def small_sample_factor(degrees: Floats) -> Floats:
    """Inflates a variance by Bessel's correction, and so that normal bounds match Student's."""
    distinct, index = np.unique(degrees, return_inverse=True)
    factor = (1 + 1 / distinct) * (stdtrit(distinct, ndtr(TWO_SIDED)) / TWO_SIDED) ** 2
    return np.asarray(factor[index].reshape(degrees.shape))


def wilson(share: Real, size: Real, z: float) -> Floats:
    """Wilson's score bound with continuity correction; without it, rare outcomes undercover."""
    share = share if z > 0 else 1 - share
    shifted = np.minimum(share + 0.5 / size, 1)
    pull = z * z / size
    root = np.sqrt(pull * (shifted * (1 - shifted) + pull / 4))
    return np.asarray(np.maximum((shifted + pull / 2 + root) / (1 + pull) - share, 0))


def clopper_pearson(share: Real, size: Real, z: float) -> Floats:
    share = 1 - share if z > 0 else share
    hits = share * size
    bound = betaincinv(hits, size - hits + 1, ndtr(-abs(z)))
    return np.asarray(share - np.where(hits > 0, bound, 0))


def share_margin(share: Real, size: Real, z: float) -> Floats:
    """A correction for many groups or looks puts `z` far out in the tail. There, Wilson's margin is
    too narrow for a rare outcome in few rows, so the exact one applies where it is wider."""
    margin = wilson(share, size, z)
    return np.maximum(margin, clopper_pearson(share, size, z)) if abs(z) > _FAR_TAIL else margin


def combine(first: Real, second: Real, correlation: Real) -> Floats:
    """The margin of a sum, from its terms' margins (the MOVER rule)."""
    square = first * first + second * second
    if isinstance(correlation, np.ndarray) or correlation:
        square = square + 2 * correlation * first * second
    return np.asarray(np.sqrt(np.maximum(square, 0)))


def correlate(covariance: Real, first_variance: Real, second_variance: Real) -> Floats:
    scale = np.sqrt(first_variance * second_variance)
    return np.asarray(covariance / np.where(scale > 0, scale, np.inf))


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
