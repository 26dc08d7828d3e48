"""Step 2 of `auto`: tunes the few coefficients that blend the base heads' out-of-fold scores.

A base head may have closed its gap by overfitting. Its out-of-fold scores show the gap that is
left, and the blend has too few coefficients to overfit while closing that.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from fairhead.common.arrays import Floats, Ints, Mask
from fairhead.heads.logistic import cross_entropies, minimise
from fairhead.methods.auto.evidence import Evidence
from fairhead.methods.auto.goals import excesses, expected_unfairness
from fairhead.methods.auto.soft_rates import RateEstimates, SoftRates
from fairhead.methods.context import Classifier, Trial

_LEAST_TRUST = 0.02
_SOFTNESS = 0.12
_CROSS_ENTROPY = 0.3
"""The cross-entropy's weight. It stabilises the fit and fixes the scale, which rates ignore."""
_ANCHOR = 1e-3
_LEAST_VARIETY = 0.1
"""Predicting one class for everyone closes any gap, so a smaller share of other decisions is
penalised. It shrinks with the evenness of the operating point."""
_BARRIER = 300.0
_ITERATIONS = 30


@dataclass(frozen=True)
class Aim:
    """The weights of the two fairness terms in one blend's loss."""

    fairness_weight: float = 0.0
    """The weight of the expected gap. With 1, the blend maximises AF."""
    budget_weight: float = 0.0
    """The weight of the squared excesses over the budget."""


class Mixture(ABC):
    """Scores that were each fitted once without each fold. A blend is one way to mix them."""

    evidence: Evidence
    """With the trust that its rows turned out to deserve."""
    start: Tensor
    """The blend that tuning starts from. Its last column is a bias."""

    @property
    @abstractmethod
    def unseen_rows(self) -> Ints:
        """The train and validation rows whose scores are like those of new rows."""

    @abstractmethod
    def step_sizes(self, anchor: float) -> Tensor:
        """For each coefficient, a scale under which the loss curves alike in all of them."""

    @abstractmethod
    def held_out(self, kept: Mask) -> Callable[[Tensor], Tensor]:
        """Turns blends into logits [blend, class - 1, row], for these rows of the evidence."""

    @abstractmethod
    def logits(self, blends: Tensor, rows: Ints) -> Floats:
        """[blend, row, class], from the scores that the finished classifiers hold."""

    @abstractmethod
    def classifier(self, blend: Tensor) -> Classifier: ...

    def as_shipped(self, blends: Tensor) -> Tensor:
        """Blends with the same decisions, whose logits have the finished classifiers' scale."""
        return blends


class Blender:
    """Tunes a mixture's blends on the `chosen` rows of its evidence."""

    def __init__(self, mixture: Mixture, trial: Trial, chosen: Mask) -> None:
        trusted = chosen & (mixture.evidence.trust > _LEAST_TRUST)
        kept = trusted if trusted.any() else chosen
        evidence = mixture.evidence.only(kept)
        self._mixture, self._trial, self._logits = mixture, trial, mixture.held_out(kept)
        self._labels = trial.context.labels_of(evidence.rows)
        self._loss_weights = evidence.tensor(evidence.loss_weights())
        self._rates = SoftRates(evidence, trial.notion, evidence.tensor(evidence.trust)[None])

    def read(self, blends: Tensor, *, is_sharp: bool = False) -> RateEstimates:
        # Smoothing biases all groups' rates alike. That cancels in a gap, but not in a worst rate.
        is_sharp = is_sharp or self._trial.notion.form == "floor"
        softness = _SOFTNESS / 10 if is_sharp else _SOFTNESS
        return self._rates.read(self._logits(blends), softness)

    def loss(self, blends: Tensor, aim: Aim) -> Tensor:
        """The loss L of docs/methods.md for each blend, without the pull towards the start."""
        logits = self._logits(blends)
        estimates = self._rates.read(logits, _SOFTNESS)
        evenness = self._trial.context.population.evenness
        sameness = (estimates.largest_share - (1 - _LEAST_VARIETY * evenness)).relu() / evenness
        total = (
            _CROSS_ENTROPY * cross_entropies(logits, self._labels) @ self._loss_weights
            - estimates.objective
            + _BARRIER * sameness.square()
        )
        if aim.fairness_weight:
            unfairness = expected_unfairness(estimates, self._trial.notion, self._trial.seed)
            total = total + aim.fairness_weight * unfairness
        if aim.budget_weight and self._trial.budget is not None:
            beyond = excesses(estimates, self._trial.notion, self._trial.budget)
            total = total + aim.budget_weight * beyond.square().sum(1)
        return total

    def fit(self, aims: list[Aim]) -> Tensor:
        return torch.cat([self._fit_one(aim) for aim in aims])

    def _fit_one(self, aim: Aim) -> Tensor:
        start = self._mixture.start[None]

        def anchored(blend: Tensor) -> Tensor:
            return self.loss(blend, aim) + _ANCHOR * (blend - start)[..., :-1].square().sum()

        return minimise(anchored, start, self._mixture.step_sizes(2 * _ANCHOR), _ITERATIONS)
