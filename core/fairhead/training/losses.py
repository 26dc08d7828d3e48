"""Losses of whole networks on a mini-batch."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from fairhead.arrays import Floats, Ints
from fairhead.heads.cells import Cells, Constraint
from fairhead.heads.loss import FairLoss
from fairhead.notions import Notion
from fairhead.training.network import Network


@dataclass(frozen=True)
class CrossEntropy:
    labels: Ints

    def __call__(self, network: Network, batch: Tensor, rows: Ints) -> Tensor:
        return cross_entropy(network(batch), network.runtime.tensor(self.labels[rows], torch.long))


@dataclass(frozen=True)
class Penalised:
    """The loss of the last-layer methods, for a whole network."""

    labels: Ints
    groups: Ints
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
            Cells(groups, labels, self.constraint),
            self.notion,
            logits.new_tensor([self.alpha]),
            tensor(self.class_weights, logits.dtype),
        )
        return loss.value(logits.T[None])[0]
