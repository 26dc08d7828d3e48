"""Tunes a few coefficients that mix the families' scores into one head.

The families may have overfitted their gaps, but their held-out scores show it, and so few
coefficients can close what is left without overfitting again.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from fairhead.common.arrays import Mask
from fairhead.heads.logistic import cross_entropies, logits_of, minimise
from fairhead.methods.auto.families import Families
from fairhead.methods.auto.goals import excesses, expected_unfairness
from fairhead.methods.auto.soft_rates import RateEstimates, SoftRates
from fairhead.methods.context import Trial

_LEAST_TRUST = 0.02
_SOFTNESS = 0.12
_CROSS_ENTROPY = 0.3
"""Its share steadies the blend, and sets the scale of the logits, which rates leave open."""
_ANCHOR = 1e-3
_LARGEST_SHARE = 0.9
"""Predicting one class for nearly everyone closes any gap, so a blend is kept away from that."""
_BARRIER = 300.0
_ITERATIONS = 30


@dataclass(frozen=True)
class Aim:
    """What one blend pays for unfairness."""

    fairness_weight: float = 0.0
    """Of the expected metric, against the objective. 1 is AF."""
    budget_weight: float = 0.0
    """Of the squared excesses over the budget."""


class Blender:
    """Blends are [blend, class - 1, coordinate], tuned on the `chosen` rows of the evidence."""

    def __init__(self, families: Families, trial: Trial, chosen: Mask) -> None:
        trusted = chosen & (families.evidence.trust > _LEAST_TRUST)
        kept = trusted if trusted.any() else chosen
        evidence = families.evidence.only(kept)
        self._families, self._trial = families, trial
        # Stored by column: with so few of them, a product is then several times faster.
        self._coordinates = (
            families.coordinates[trial.context.runtime.tensor(kept)].T.contiguous().T
        )
        self._labels = trial.context.labels_of(evidence.rows)
        self._loss_weights = evidence.tensor(evidence.loss_weights())
        self._rates = SoftRates(evidence, trial.notion, evidence.tensor(evidence.trust)[None])

    def read(self, blends: Tensor) -> RateEstimates:
        # Blur shifts all groups alike. That cancels in a gap, but it would understate a floor.
        softness = _SOFTNESS / 10 if self._trial.notion.form == "floor" else _SOFTNESS
        return self._rates.read(logits_of(blends, self._coordinates), softness)

    def loss(self, blends: Tensor, aim: Aim) -> Tensor:
        logits = logits_of(blends, self._coordinates)
        estimates = self._rates.read(logits, _SOFTNESS)
        total = (
            _CROSS_ENTROPY * cross_entropies(logits, self._labels) @ self._loss_weights
            - estimates.objective
            + _BARRIER * (estimates.largest_share - _LARGEST_SHARE).relu().square()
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
        start = self._families.start[None]

        def anchored(blend: Tensor) -> Tensor:
            return self.loss(blend, aim) + _ANCHOR * (blend - start)[..., :-1].square().sum()

        steps = self._families.score_basis.step_sizes(start.new_tensor([2 * _ANCHOR]))
        return minimise(anchored, start, steps, _ITERATIONS)
