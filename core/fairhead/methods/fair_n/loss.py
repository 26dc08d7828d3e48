"""FaiR-N's loss: cross-entropy + weight * gap in mean distance + weight / mean distance."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from fairhead.common.arrays import Floats, Ints, Mask
from fairhead.common.population import Grouping
from fairhead.training.network import Network


@dataclass(frozen=True)
class FairNLoss:
    labels: Ints
    atoms: Ints
    attributes: list[Mask]
    """For each attribute, which atoms have each value. The attributes' gaps add up."""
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
        for by_atom in self.attributes:
            members = tensor(by_atom[self.atoms[rows]], logits.dtype) * (weights * counted)[:, None]
            loss = loss + self.fairness_weight * _range_of_means(distances, members)
        return loss

    def _distances(self, leads: Tensor, batch: Tensor) -> Tensor:
        if not self.normalised:
            return leads
        (slopes,) = torch.autograd.grad(leads.sum(), batch, create_graph=True)
        lengths: Tensor = slopes.norm(dim=1)
        # Where every ReLU is off, no slope points to the boundary: such a row keeps its lead.
        return leads / lengths.where(lengths > 0, 1.0)


def _range_of_means(values: Tensor, members: Tensor) -> Tensor:
    """`members` [row, group] are the rows' weights in each group."""
    members = members[:, members.sum(0) > 0]
    means = values @ members / members.sum(0)
    return means.max() - means.min() if len(means) else means.sum()


def attribute_members(grouping: Grouping) -> list[Mask]:
    """For each attribute, [atom, value]. Values with too few rows are left out.

    One more atom, which has no value, comes last, where the code `UNKNOWN` finds it.
    """
    group_rows, found = grouping.constrained.rows.sum(axis=1), []
    members = (
        np.eye(len(grouping.keys), dtype=bool) if grouping.members is None else grouping.members
    )
    for values in zip(*grouping.keys, strict=True):
        names = sorted({value for value in values if value is not None})
        has_value = np.array([[value == name for name in names] for value in values])
        rows = ((grouping.families * group_rows) @ has_value).max(axis=0)
        large = has_value[:, rows >= grouping.constrained.minimum]
        found.append(np.pad(members @ large, ((0, 1), (0, 0))))
    return found
