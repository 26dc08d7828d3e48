"""Tunes a few coefficients that mix the families' scores into one head.

The families may have overfitted their gaps, but their held-out scores show it, and so few
coefficients can close what is left without overfitting again.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from fairhead.auto.evidence import Evidence
from fairhead.auto.goals import draw_noise, excesses, expected_unfairness
from fairhead.auto.soft_rates import Reading, SoftRates
from fairhead.heads.logistic import Basis, cross_entropies, logits_of, minimise
from fairhead.notions import Notion

_SOFTNESS = 0.15
_CROSS_ENTROPY = 0.3
"""Its share steadies the blend, and sets the scale of the logits, which rates leave open."""
_ANCHOR = 1e-3
_LARGEST_SHARE = 0.9
"""Predicting one class for nearly everyone closes any gap, so a blend is kept away from that."""
_BARRIER = 300.0


@dataclass(frozen=True)
class Aim:
    """What one blend pays for unfairness."""

    fairness_weight: float = 0.0
    """Of the expected metric, against the objective. 1 is AF."""
    budget_weight: float = 0.0
    """Of the squared excesses over the budget."""


class Blender:
    def __init__(
        self,
        evidence: Evidence,
        coordinates: Tensor,
        notion: Notion,
        budget: float | None,
        seed: int,
    ) -> None:
        self._coordinates = coordinates
        self._labels = evidence.bench.labels_of(evidence.rows)
        self._loss_weights = evidence.tensor(evidence.loss_weights())
        self._rates = SoftRates(evidence, notion, evidence.tensor(evidence.trust)[None])
        self._notion, self._budget, self._seed = notion, budget, seed

    def read(self, blends: Tensor) -> Reading:
        return self._rates.read(logits_of(blends, self._coordinates), _SOFTNESS)

    def fit(self, basis: Basis, start: Tensor, aims: list[Aim]) -> Tensor:
        """[aim, class - 1, coordinate]."""
        starts = start.expand(len(aims), -1, -1)
        fairness_weights = start.new_tensor([aim.fairness_weight for aim in aims])
        budget_weights = start.new_tensor([aim.budget_weight for aim in aims])
        noise = draw_noise(self.read(starts), self._seed)

        def loss(blends: Tensor) -> Tensor:
            logits = logits_of(blends, self._coordinates)
            reading = self._rates.read(logits, _SOFTNESS)
            total = fairness_weights * expected_unfairness(reading, self._notion, noise)
            if self._budget is not None:
                beyond = excesses(reading, self._notion, self._budget)
                total = total + budget_weights * beyond.square().sum(1)
            return (
                total
                - reading.objective
                + _CROSS_ENTROPY * cross_entropies(logits, self._labels) @ self._loss_weights
                + _BARRIER * (reading.largest_share - _LARGEST_SHARE).relu().square()
                + _ANCHOR * (blends - starts)[..., :-1].square().sum((1, 2))
            )

        steps = basis.step_sizes(torch.full_like(fairness_weights, 2 * _ANCHOR))
        return minimise(loss, starts, steps, iterations=50)
