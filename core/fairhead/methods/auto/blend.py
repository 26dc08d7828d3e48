"""Step 2 of `auto`: tunes the few coefficients that move the baseline along some directions.

A direction may have closed its gap by overfitting. Its out-of-fold scores show the gap that is
left, and a blend has too few coefficients to overfit while closing that.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from fairhead.common.arrays import Floats, Ints
from fairhead.heads.lbfgs import minimise
from fairhead.methods.auto.evidence import Evidence
from fairhead.methods.auto.noise import Belief
from fairhead.methods.auto.soft_rates import SoftRates
from fairhead.methods.context import Classifier, Trial

POWER = 0.9
"""A margin is bought until the test rows should confirm the budget this often."""
_LARGEST_MARGIN = 0.4
"""Of the budget, for each of two groups. It leaves their difference a little room."""
_UNSEEN_ROWS_PER_ROW = 0.25
"""As in the default split."""
_ANCHOR_ROWS = 1.0
"""A coefficient of 1 costs as much as this many errors."""
_ROUNDING = 0.004
"""Over this width the price of an excess sets in, which keeps the loss smooth."""
_ITERATIONS, _LEAST_ITERATIONS = 25, 7
_MOST_WORK = 20_000_000


def affordable(iterations: int, logits: int) -> int:
    """Fewer iterations, if each has as much work as very many logits, as with many classes."""
    return max(min(iterations, _MOST_WORK // logits), _LEAST_ITERATIONS)


@dataclass(frozen=True)
class Goal:
    """A blend's loss: `price` times the expected unfairness beyond `limit`, less the objective."""

    price: float
    limit: float
    margin: float = 0.0
    """The share of the verdict's margin that is added to each rate."""


@dataclass
class Mixture(ABC):
    """The baseline and some ways to move it, with scores from fits that did not see the row.

    A blend holds a coefficient for each direction, then one for each later class and shared score.
    All zeros are the baseline.
    """

    evidence: Evidence
    base: Floats
    """[class - 1, row]"""
    directions: Floats
    """[direction, class - 1, row]: each is a change that should close the gap."""
    shared: Floats
    """[score, row]: scores that may be added to any class. The first is 1, for the bias."""
    may_reverse: ClassVar[bool] = True
    """Whether a direction's coefficient may be negative."""

    @property
    @abstractmethod
    def unseen_rows(self) -> Ints:
        """The train and validation rows whose scores are like those of new rows."""

    @abstractmethod
    def classifier(self, blend: Floats) -> Classifier: ...

    @abstractmethod
    def logits(self, blend: Floats, rows: Ints) -> Floats:
        """[row, class]: the classifier's, as if the backbone had not seen these rows."""

    def as_shipped(self, logits: Floats) -> Floats:
        """Out-of-fold logits on the scale of the classifier's."""
        return logits

    @property
    def size(self) -> int:
        return len(self.directions) + len(self.base) * len(self.shared)

    def parts(self, blends: Floats) -> tuple[Floats, Floats]:
        """[..., direction] and [..., class - 1, shared score]."""
        along, shared = np.split(blends, [len(self.directions)], axis=-1)
        by_class = shared.reshape(*blends.shape[:-1], len(self.base), len(self.shared))
        return along if self.may_reverse else along.clip(min=0), by_class

    def held_out(self, blends: Floats) -> Floats:
        """[blend, class - 1, row]"""
        along, shared = self.parts(blends.astype(np.float32))
        logits = np.dot(shared.reshape(-1, len(self.shared)), self.shared)
        logits = logits.reshape(len(blends), *self.base.shape)
        logits += np.tensordot(along, self.directions, 1)
        logits += self.base
        return np.asarray(logits)

    def gradient(self, blends: Floats, slopes: Floats) -> Floats:
        """The transpose of `held_out`."""
        along = np.tensordot(slopes, self.directions, ((1, 2), (1, 2)))
        if not self.may_reverse:
            along *= blends[:, : len(self.directions)] >= 0
        shared = slopes.reshape(-1, slopes.shape[2]) @ self.shared.T
        return np.asarray(np.c_[along, shared.reshape(len(blends), -1)])


class Blender:
    def __init__(self, mixture: Mixture, trial: Trial) -> None:
        self.mixture, self.trial = mixture, trial
        self.rates = rates = SoftRates(mixture.evidence, trial.notion, mixture.base)
        self.belief = Belief(rates, rates.read(mixture.base[None], rates.softness / 2), trial.seed)
        self.unseen_rows: Floats | float = np.inf
        """A budget limits the true gap. Without one, AF is that of new rows, with their noise."""
        if trial.budget is None:
            self.unseen_rows = rates.tally.unseen_rows(_UNSEEN_ROWS_PER_ROW)

    def fit(self, goals: list[Goal]) -> Floats:
        """[goal, coefficient]"""
        mixture, rates = self.mixture, self.rates
        belief = self.belief.with_other_draws(self.trial.seed)
        prices, limits, shares = np.array([[g.price, g.limit, g.margin] for g in goals]).T
        start = np.zeros((len(goals), mixture.size))
        count = len(mixture.directions)
        start[:, :count] = prices.clip(max=1)[:, None] / (1.25 * count)
        unit = rates.unit_variance(rates.read(mixture.held_out(start), rates.softness))
        errors, margins = belief.errors(unit, self.unseen_rows), None
        if shares.any():
            most = np.inf if belief.is_floor else _LARGEST_MARGIN * limits[:, None, None]
            margins = shares[:, None, None] * self._capped(belief.margins(unit, POWER), most)

        sizes = np.sqrt((mixture.directions**2).mean(axis=1) @ rates.balanced).clip(min=1e-3)
        sizes = np.r_[sizes, np.ones(mixture.size - count)]
        anchor = _ANCHOR_ROWS * sizes**2 * float(rates.balanced @ rates.balanced)
        anchor[count :: len(mixture.shared)] = 0

        def loss(blends: Floats) -> tuple[Floats, Floats]:
            reading = rates.read(mixture.held_out(blends), rates.softness)
            unfairness, slopes = belief.unfairness(reading.values, errors, margins)
            excess = (unfairness - limits) / _ROUNDING + 1
            rounded = excess.clip(0, 1)
            cost = prices * _ROUNDING * rounded * (excess - rounded / 2)
            by_row = reading.to_logits(1, slopes * (prices * rounded)[:, None, None])
            gradient = mixture.gradient(blends, by_row) + 2 * anchor * blends
            return reading.loss + cost + blends**2 @ anchor, gradient

        iterations = affordable(_ITERATIONS, len(goals) * mixture.base.size)
        blends = minimise(loss, start, lambda steps: 2 * steps / sizes, iterations, 1e-3)
        blends[:, :count] = mixture.parts(blends)[0]
        return blends

    def _capped(self, margins: Floats, most: Floats | float) -> Floats:
        """Scales each rate's margins down together, until the two largest average `most`."""
        if self.belief.is_floor:
            return margins
        largest = np.sort(margins * self.belief.compared, axis=1)[:, -2:].mean(1, keepdims=True)
        return np.asarray(margins * (most / np.maximum(largest, most)))
