"""The per-row values that penalties average by cell, each with its hand-derived gradient.

Logits are laid out as [head, class, row], and values as [head, channel, row].
"""

from abc import ABC, abstractmethod
from functools import cached_property

import torch
from torch import Tensor

from fairhead.notions.base import Statistic


class Outputs:
    """A batch's logits, with cached quantities that several terms of a loss need."""

    def __init__(self, logits: Tensor, truth: Tensor, favourable: int | None) -> None:
        self.logits = logits
        self.truth = truth
        """One-hot labels, [class, row]."""
        self.favourable = favourable

    @cached_property
    def probabilities(self) -> Tensor:
        return self.logits.softmax(1)

    @cached_property
    def residuals(self) -> Tensor:
        """The gradient of each row's cross-entropy."""
        return self.probabilities - self.truth

    @cached_property
    def losses(self) -> Tensor:
        return -(self.logits.log_softmax(1) * self.truth).sum(1, keepdim=True)

    @cached_property
    def lead_over_favourable(self) -> Tensor:
        return self.logits - self.logits[:, self.favourable, None]


class RowStatistic(ABC):
    @abstractmethod
    def values(self, outputs: Outputs) -> Tensor: ...

    @abstractmethod
    def pull_back(self, outputs: Outputs, gradient: Tensor) -> Tensor:
        """Turns a gradient with respect to the values into one with respect to the logits."""


class Probability(RowStatistic):
    def values(self, outputs: Outputs) -> Tensor:
        return outputs.probabilities

    def pull_back(self, outputs: Outputs, gradient: Tensor) -> Tensor:
        weighted = outputs.probabilities * gradient
        return weighted.addcmul_(outputs.probabilities, weighted.sum(1, keepdim=True), value=-1)


class Loss(RowStatistic):
    def values(self, outputs: Outputs) -> Tensor:
        return outputs.losses

    def pull_back(self, outputs: Outputs, gradient: Tensor) -> Tensor:
        return outputs.residuals * gradient


class Shortfall(RowStatistic):
    """Two channels: how far the favourable logit is below the largest, and whether it is."""

    def values(self, outputs: Outputs) -> Tensor:
        shortfall = outputs.lead_over_favourable.amax(1, keepdim=True)
        return torch.cat([shortfall, (shortfall > 0).to(shortfall.dtype)], dim=1)

    def pull_back(self, outputs: Outputs, gradient: Tensor) -> Tensor:
        lead = outputs.lead_over_favourable
        winners = (lead == lead.amax(1, keepdim=True)).to(lead.dtype)
        slope = winners / winners.sum(1, keepdim=True)
        slope[:, outputs.favourable] -= 1
        return slope * gradient[:, :1]


STATISTICS: dict[Statistic, RowStatistic] = {
    "probability": Probability(),
    "loss": Loss(),
    "shortfall": Shortfall(),
}
