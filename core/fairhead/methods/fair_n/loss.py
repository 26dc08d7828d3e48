"""FaiR-N's loss: cross-entropy + weight * gap in mean distance + weight / mean distance."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, one_hot

from fairhead.common.arrays import Floats, Ints
from fairhead.common.population import UNKNOWN, Grouping
from fairhead.training.network import Network


@dataclass(frozen=True)
class FairNLoss:
    labels: Ints
    attributes: Ints
    """[attribute, row]: each attribute's groups. Their gaps add up."""
    weights: Floats
    class_weights: Floats
    fairness_weight: float
    robustness_weight: float
    favourable: int | None = None
    """If set, the gap counts only rows that are not predicted as this class."""
    normalised: bool = False
    """Divides the lead in logits by the length of its gradient in input space."""

    def __call__(self, network: Network, batch: Tensor, rows: Ints) -> Tensor:
        tensor = network.runtime.tensor
        logits = network(batch.requires_grad_(self.normalised))
        labels = tensor(self.labels[rows], torch.long)
        weights = tensor(self.weights[rows], logits.dtype)
        in_loss = weights * tensor(self.class_weights, logits.dtype)[labels]
        first, second = logits.topk(2).values.T
        distances = self._distances(first - second, batch)
        loss = cross_entropy(logits, labels, reduction="none") @ in_loss / in_loss.sum()
        if self.robustness_weight:
            loss = loss + self.robustness_weight / (distances @ weights / weights.sum())

        counted = torch.ones_like(labels, dtype=torch.bool)
        if self.favourable is not None:
            counted = logits.argmax(1) != self.favourable
            distances = self._distances(first - logits[:, self.favourable], batch)
        for groups in tensor(self.attributes[:, rows], torch.long):
            known = counted & (groups != UNKNOWN)
            gap = _range_of_means(distances[known], groups[known], weights[known])
            loss = loss + self.fairness_weight * gap
        return loss

    def _distances(self, leads: Tensor, batch: Tensor) -> Tensor:
        if not self.normalised:
            return leads
        (slopes,) = torch.autograd.grad(leads.sum(), batch, create_graph=True)
        lengths: Tensor = slopes.norm(dim=1)
        # Where every ReLU is off, no slope points to the boundary: such a row keeps its lead.
        return leads / lengths.where(lengths > 0, 1.0)


def _range_of_means(values: Tensor, groups: Tensor, weights: Tensor) -> Tensor:
    if not len(groups):
        return values.sum()
    members = one_hot(groups.unique(return_inverse=True)[1]) * weights[:, None]
    means = values @ members / members.sum(0)
    return means.max() - means.min()


def attribute_codes(grouping: Grouping) -> Ints:
    """Splits an intersection into its attributes. Values with too few rows become unknown."""
    group_rows = grouping.constrained.rows.sum(axis=1)
    columns = []
    for values in zip(*grouping.keys, strict=True):
        codes = np.unique(values, return_inverse=True)[1]
        large = np.bincount(codes, group_rows) >= grouping.constrained.minimum
        by_group = np.where(large[codes], codes, UNKNOWN)
        columns.append(np.where(grouping.codes == UNKNOWN, UNKNOWN, by_group[grouping.codes]))
    return np.stack(columns)
