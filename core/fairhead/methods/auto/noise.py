"""What the rates on the evidence say of the true ones, and of those that test rows will show.

`unfairness` is the notion's gap, or minus the worst rate, so that lower is always better.
"""

import math
from copy import copy

import numpy as np
from scipy.special import ndtr, ndtri

from fairhead.common.arrays import Floats, Mask
from fairhead.methods.auto.soft_rates import Reading, SoftRates
from fairhead.metrics.intervals.margins import ONE_SIDED

_SPREADS = np.array([0.02, 0.04, 0.08, 0.16, 0.32, 0.64, 1.28])
"""The standard deviations that a true deviation may have, in units of one row's."""
_PRIOR_DEVIATIONS = 8
"""How many deviations it takes to outweigh the prior, in which those spreads are equally likely."""
_RARE_VARIANCE = 0.05
_MOST_DRAWS, _LEAST_DRAWS, _MOST_DRAWN_VALUES = 128, 6, 40_000
_FAR = 1e3
"""Added to a rate that is not compared, it keeps the rate out of every minimum and maximum."""


class Belief:
    """Empirical Bayes on the baseline's rates, which finds the part of each that is likely luck.

    A head is read on the same rows as the baseline, so the same luck is taken out of its rates.
    """

    def __init__(self, rates: SoftRates, baseline: Reading, seed: int) -> None:
        self._rates, tally = rates, rates.tally
        self.is_floor, self.families = rates.form == "floor", tally.families
        self.compared = tally.compared
        self._values, self.unit = baseline.values[0], rates.unit_variance(baseline)
        self.variance = self.unit[0] / tally.own_rows
        """[group, rate]: the sampling variance of the baseline's rates."""
        self.luck, doubt = self._shrink()
        self._doubt = np.ones_like(doubt) if self.is_floor else doubt
        self._test_rows = tally.unseen_rows()
        self._left_out = np.where(self.compared, 0, _FAR)[..., None]

        self._draws = _draw(self.luck.shape, _MOST_DRAWN_VALUES, seed)

    def with_other_draws(self, seed: int) -> "Belief":
        """For tuning. A blend fits the few draws that it is tuned on, so others must judge it."""
        other = copy(self)
        other._draws = _draw(self.luck.shape, _MOST_DRAWN_VALUES // 4, seed + 1)
        return other

    def _shrink(self) -> tuple[Floats, Floats]:
        """Each rate's luck, and its posterior variance as a share of its sampling variance.

        Each group's deviation from the other groups has a mixture of normals as its prior. The
        mixture is fitted to all deviations together, so that small groups share their strength,
        and yet one group can stand out.
        """
        precision = self.compared / self.variance
        from_all, of_others = self.deviations(self._values, precision), np.zeros_like(precision)
        for family in self.families:
            of_others[family] = precision[family].sum(axis=0) - precision[family]
        luck, doubt = np.zeros_like(precision), np.ones_like(precision)
        if not (known := self.compared & (of_others > 0)).any():
            return luck, doubt
        from_others = (from_all[known] * (1 + precision[known] / of_others[known]))[:, None]
        noise = (self.variance[known] + 1 / of_others[known])[:, None]
        total = noise + _SPREADS**2 * np.minimum(self.unit[0][known], 1)[:, None]
        fits = -(from_others**2) / (2 * total) - np.log(total) / 2
        fits = posterior = np.exp(fits - fits.max(axis=1, keepdims=True))
        # With many classes most rates are near 0, and say nothing of how the others vary.
        is_rare = np.broadcast_to(self.unit[0].mean(axis=0) < _RARE_VARIANCE, known.shape)[known]
        kinds = np.eye(2)[is_rare.astype(int)]
        for _ in range(20):
            posterior = posterior / posterior.sum(axis=1, keepdims=True)
            posterior = fits * (kinds @ (kinds.T @ posterior + _PRIOR_DEVIATIONS / len(_SPREADS)))
        posterior /= posterior.sum(axis=1, keepdims=True)
        lucky, squared = ((posterior * (noise / total) ** k).sum(axis=1) for k in (1, 2))
        luck[known] = lucky * from_all[known]
        doubt[known] = 1 - lucky + (squared - lucky**2) * from_all[known] ** 2 * precision[known]
        return luck, doubt.clip(0, 1)

    def deviations(self, values: Floats, weights: Floats) -> Floats:
        """[..., group, rate]: each value less the weighted mean of its rate in its family."""
        deviations = values.copy()
        for family in self.families:
            own = weights[family] / weights[family].sum(axis=0).clip(min=1e-30)
            deviations[..., family, :] -= (values[..., family, :] * own).sum(-2, keepdims=True)
        return deviations

    def pull(self, values: Floats, prices: Floats) -> tuple[Floats, Floats]:
        """The deviations that are not luck, and each times its price. A floor has one mean."""
        values = values - self.luck
        if self.is_floor:
            mean = (values * prices).sum(axis=(1, 2), keepdims=True) / prices.sum().clip(min=1e-30)
            return values - mean, prices * (values - mean)
        deviations = self.deviations(values, prices)
        return deviations, prices * deviations

    def errors(self, unit: Floats, unseen_rows: Floats | float = np.inf) -> Floats:
        """The standard errors of true rates, or of those that so many new rows would show."""
        per_unit = self._doubt / self._rates.tally.own_rows + 1 / unseen_rows
        return np.asarray(np.sqrt(unit * per_unit))

    def margins(self, unit: Floats, power: float) -> Floats:
        """[head, group, rate]: the room that a rate needs for the verdict to confirm it."""
        bound, errors = self._bounds(unit), self.errors(unit, self._test_rows)
        if not self.is_floor:  # Each of two groups bears a part of their difference's margin.
            bound, errors = (self._part_of_pair(each) for each in (bound, errors))
        return np.asarray(bound + ndtri(power) * errors)

    def _part_of_pair(self, errors: Floats) -> Floats:
        parts, squares = errors.copy(), errors**2 * self.compared
        for family in self.families:
            own = squares[:, family]
            second, first = np.sort(own, axis=1)[:, -2:, None].swapaxes(0, 1)
            parts[:, family] = own / np.sqrt(own + np.where(own == first, second, first) + 1e-30)
        return parts

    def _bounds(self, unit: Floats) -> Floats:
        """How far the verdict's one-sided bound lies from a rate on the test rows."""
        return np.asarray(ONE_SIDED * np.sqrt(unit / self._test_rows) + 0.5 / self._test_rows)

    def _drawn(self, values: Floats, errors: Floats) -> Floats:
        return np.asarray((values - self.luck)[..., None] + errors[..., None] * self._draws)

    def unfairness(
        self, values: Floats, errors: Floats, margins: Floats | None = None
    ) -> tuple[Floats, Floats]:
        """[head]: its mean over simulated errors in the rates, and its gradient in the values."""
        drawn, slopes = self._drawn(values, errors), np.zeros(values.shape)
        if not self.families:
            return np.zeros(len(values)), slopes
        room = -self._left_out if margins is None else margins[..., None] - self._left_out
        upper, lower = drawn + room, drawn - room
        lowest = np.stack([lower[:, family].min(axis=1) for family in self.families], axis=1)
        highest = np.zeros_like(lowest)
        if not self.is_floor:
            highest = np.stack([upper[:, family].max(axis=1) for family in self.families], axis=1)
        ranges = highest - lowest
        widest = ranges.max(axis=(1, 2), keepdims=True)
        for place, family in enumerate(self.families):
            decides = (ranges == widest)[:, place, None]
            slopes[:, family] -= (decides & (lower[:, family] == lowest[:, place, None])).mean(3)
            if not self.is_floor:
                is_highest = upper[:, family] == highest[:, place, None]
                slopes[:, family] += (decides & is_highest).mean(axis=3)
        return widest.mean(axis=(1, 2, 3)), slopes

    def chance_of_met(self, values: Floats, unit: Floats, limit: float) -> Floats:
        """[head]: how often the test rows would confirm that the unfairness is within `limit`."""
        drawn = self._drawn(values, self.errors(unit, self._test_rows))
        bounds = self._bounds(unit)[..., None]
        if self.is_floor:
            return np.asarray(((bounds - drawn - self._left_out).max((1, 2)) <= limit).mean(1))
        is_met: Mask = np.ones((len(values), drawn.shape[3]), dtype=bool)
        for family in self.families:
            own, left_out = drawn[:, family], self._left_out[family]
            bound = np.broadcast_to(bounds[:, family], own.shape)
            # The widest bound nearly always involves the highest rate, or the highest bound.
            for key in (own, own + bound):
                top = (key - left_out).argmax(axis=1, keepdims=True)
                high, its_bound = (np.take_along_axis(each, top, 1) for each in (own, bound))
                gaps = high - own + np.hypot(its_bound, bound) - left_out
                np.put_along_axis(gaps, top, 0, axis=1)
                is_met &= gaps.max(axis=(1, 2)) <= limit
        return np.asarray(is_met.mean(axis=1))

    def p_value(self, limit: float) -> float:
        """How often luck would show the baseline this far over `limit`, if it were within it."""
        values, variance = np.where(self.compared, self._values, np.nan), self.variance
        if self.is_floor:
            excess = np.nan_to_num((-limit - values) / np.sqrt(variance), nan=-np.inf)
            return min(1.0, float(self.compared.sum() * ndtr(-excess.max(initial=-np.inf))))
        largest, count = -np.inf, 0
        for family in self.families:
            own, noise = values[family], variance[family]
            for group in range(len(own)):
                excess = (own[group] - own - limit) / np.sqrt(noise[group] + noise)
                largest = np.nan_to_num(excess, nan=-np.inf).max(initial=largest)
            sizes = self.compared[family].sum(axis=0)
            count += int((sizes * (sizes - 1)).sum())
        return min(1.0, float(count * ndtr(-largest))) if count else 1.0


def _draw(shape: tuple[int, ...], most_values: int, seed: int) -> Floats:
    """[group, rate, draw] of standard normal values, in mirrored pairs."""
    count = np.clip(most_values // max(math.prod(shape), 1), _LEAST_DRAWS, _MOST_DRAWS) // 2
    draws = np.random.default_rng(seed).standard_normal((*shape, count))
    if count > _MOST_DRAWS // 4:  # Evenly spaced quantiles give a steadier mean.
        sizes = ndtri(0.5 + (np.arange(count) + 0.5) / (2 * count))
        draws = np.copysign(sizes[np.abs(draws).argsort(axis=2)], draws)
    return np.concatenate([draws, -draws], axis=2)
