"""A metric with its bounds, and its paired change between two models."""

import math
from dataclasses import dataclass
from typing import Protocol

from fairhead.metrics.intervals.contrasts import Contrasts
from fairhead.metrics.intervals.margins import Estimate, add, bonferroni, exact, times

FEW_CONTRASTS = 4


class Bounded(Protocol):
    @property
    def value(self) -> float: ...

    def bound(self, z: float) -> float: ...


@dataclass(frozen=True)
class Undefined:
    reason: str


@dataclass(frozen=True, eq=False)
class Measure:
    """`smooth` plus `sign` times the largest of `contrasts`. Either part may be absent."""

    smooth: Estimate | None = None
    contrasts: Contrasts | None = None
    sign: int = 1
    limits: tuple[float, float] = (0.0, 1.0)
    complete: bool = True
    """False if a group that should be compared has no rows to measure it on."""

    @property
    def value(self) -> float:
        largest = self.sign * self.contrasts.value if self.contrasts else 0.0
        return exact(largest + (self.smooth.value if self.smooth else 0.0))

    def bound(self, z: float) -> float:
        limit = self.limits[z > 0]
        if not self.complete and self.sign * z > 0 and math.isfinite(limit):
            return limit
        if self.contrasts:
            bound = self.sign * self.contrasts.bound(self.sign * z, times(self.smooth, self.sign))
        else:
            bound = self.smooth.bound(z) if self.smooth else 0.0
        return _between(bound, self.value, limit)

    def plus(self, other: "Measure", sign: int) -> "Measure":
        """This smooth measure plus `sign` times another."""
        low, high = sorted(sign * limit for limit in other.limits)
        return Measure(
            add(self.smooth, times(other.smooth, sign)),
            other.contrasts,
            sign * other.sign,
            (self.limits[0] + low, self.limits[1] + high),
            other.complete,
        )


@dataclass(frozen=True)
class Change:
    """`after` minus `before`, both measured on the same rows."""

    after: Measure
    before: Measure

    @property
    def value(self) -> float:
        return exact(self.after.value - self.before.value)

    def bound(self, z: float) -> float:
        after, before = self.after, self.before
        if not (after.complete and before.complete):
            bound = self._apart(z)
        elif after.contrasts and after.contrasts.count > FEW_CONTRASTS:
            # Among many contrasts the noisiest can spoil the paired bound, so both are tried.
            each = bonferroni(z, 2)
            bound = (min if z > 0 else max)(self._paired(each), self._apart(each))
        else:
            bound = self._paired(z)
        return _between(bound, self.value, after.limits[z > 0] - before.limits[z < 0])

    def _apart(self, z: float) -> float:
        each = bonferroni(z, 2)
        return self.after.bound(each) - self.before.bound(-each)

    def _paired(self, z: float) -> float:
        after, before = self.after, self.before
        smooth = add(after.smooth, times(before.smooth, -1))
        if not (after.contrasts and before.contrasts):
            return smooth.bound(z) if smooth else 0.0
        side = 1 if z > 0 else -1
        first, second = (after.contrasts, before.contrasts)[:: side * after.sign]
        return side * _most_excess(first, second, times(smooth, side), abs(z))


def change(after: Measure | Undefined, before: Measure | Undefined) -> Change | Undefined:
    if isinstance(after, Undefined):
        return Undefined(f"Undefined for the model. {after.reason}")
    if isinstance(before, Undefined):
        return Undefined(f"Undefined for the baseline. {before.reason}")
    return Change(after, before)


def _most_excess(first: Contrasts, second: Contrasts, offset: Estimate | None, z: float) -> float:
    """An upper bound on `offset`, plus the largest of `first`, minus the largest of `second`.

    Subtracting any one contrast of `second` gives an upper bound. The Bonferroni correction lets us
    choose that contrast from the data. Two are tried: the largest observed one, and the one between
    the same groups as the contrast in `first`.
    """
    z = bonferroni(z, second.count)
    bound = first.bound(z, add(offset, second.leading.times(-1)))
    twins = first.minus(second)
    return min(bound, twins.bound(z, offset)) if twins else bound


def _between(bound: float, value: float, limit: float) -> float:
    if math.isnan(bound):
        raise FloatingPointError("a confidence bound is not a number")
    return exact(sorted((bound, value, limit))[1])
