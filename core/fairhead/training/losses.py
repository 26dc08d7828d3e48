"""Losses of whole networks on a mini-batch."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from fairhead.common.arrays import Floats, Ints
from fairhead.heads.loss import FairLoss
from fairhead.notions import Notion
from fairhead.notions.cells import Cells, Constraint
from fairhead.training.network import Network


@dataclass(frozen=True)
class CrossEntropy:
    labels: Ints
    weights: Floats | None = None
    """Row weights with a mean of 1. Batches are not renormalised, so the loss is unbiased."""

    def __call__(self, network: Network, batch: Tensor, rows: Ints) -> Tensor:
        logits, tensor = network(batch), network.runtime.tensor
        labels = tensor(self.labels[rows], torch.long)
        if self.weights is None:
            return cross_entropy(logits, labels)
        losses = cross_entropy(logits, labels, reduction="none")
        return (losses * tensor(self.weights[rows], losses.dtype)).mean()


@dataclass(frozen=True)
class Penalised:
    """The loss of the last-layer methods, for a whole network."""

    labels: Ints
    groups: Ints
    weights: Floats
    constraint: Constraint
    notion: Notion
    alpha: float
    class_weights: Floats

    def __call__(self, network: Network, batch: Tensor, rows: Ints) -> Tensor:
        logits: Tensor = network(batch)
        tensor = network.runtime.tensor
        groups, labels = (
            tensor(self.groups[rows], torch.long),
            tensor(self.labels[rows], torch.long),
        )
        loss = FairLoss.build(
            Cells(
                groups, labels, self.constraint, weights=tensor(self.weights[rows], logits.dtype)
            ),
            self.notion,
            logits.new_tensor([self.alpha]),
            tensor(self.class_weights, logits.dtype),
        )
        return loss.value(logits.T[None])[0]
