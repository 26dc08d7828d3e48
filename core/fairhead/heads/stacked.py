"""Full-batch SGD for a whole search grid of heads at once.

The heads share their features, so they sit in one matrix and a step is two matrix products for all
of them. Settings that differ only in their number of epochs are snapshots of one run.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from fairhead.heads.cuda_graph import CudaGraphStep
from fairhead.heads.linear import Head
from fairhead.heads.loss import FairLoss
from fairhead.notions import Notion
from fairhead.notions.cells import Cells

MOMENTUM = 0.9
WEIGHT_DECAY = 5e-4


@dataclass(frozen=True)
class HeadSettings:
    learning_rate: float
    epochs: int
    alpha: float = 0.0
    seed: int = 0
    """The seed of the initial weights."""


def initial_weights(class_count: int, width: int, seed: int) -> Tensor:
    """Drawn as `torch.nn.Linear` draws them. The last column is the bias."""
    draws = torch.rand(class_count, width + 1, generator=torch.Generator().manual_seed(seed))
    weights: Tensor = (2 * draws - 1) / width**0.5
    return weights


class Stack:
    """The weights of several runs, as [run, class - 1, feature and bias].

    Only differences between logits matter, so the first class's weights are subtracted from the
    others' and never stored. With two classes that halves both products.
    """

    def __init__(self, features: Tensor, loss: FairLoss, rates: Tensor, start: Tensor) -> None:
        self.weights = start[:, 1:] - start[:, :1]
        self._features, self._loss, self._rates = features, loss, rates[:, None, None]
        self._velocity = torch.zeros_like(self.weights)
        self.offsets: Tensor | None = None
        """[class - 1, row], added to every run's logits."""

    @torch.no_grad()
    def step(self) -> None:
        features, weights, velocity = self._features, self.weights, self._velocity
        weight, bias = weights[..., :-1], weights[..., -1:]
        products = weight.flatten(0, 1).to(features) @ features.T
        logits = products.view(len(weights), -1, len(features)) + bias
        if self.offsets is not None:
            logits += self.offsets
        gradient = self._loss.gradient_of_differences(logits)
        velocity.mul_(MOMENTUM).add_(weights, alpha=WEIGHT_DECAY)
        velocity[..., :-1] += (gradient.flatten(0, 1).to(features) @ features).view_as(weight)
        velocity[..., -1] += gradient.sum(2)
        weights.addcmul_(velocity, self._rates, value=-1)


def fit_stacked(
    features: Tensor,
    cells: Cells,
    notion: Notion | None,
    class_weights: Tensor,
    grid: Sequence[HeadSettings],
    on_step: Callable[[float], None] = lambda done: None,
    margins: Tensor | None = None,
) -> list[Head]:
    """Trains one head for each of the grid's settings.

    With bfloat16 features, only the two matrix products run in bfloat16. The weights and the loss
    keep the precision of `class_weights`. With `margins` [row, class], each head starts at zero and
    is added to them, and it takes them as its first features.
    """
    runs = {
        run: index for index, run in enumerate(dict.fromkeys(replace(s, epochs=0) for s in grid))
    }
    rates, alpha = class_weights.new_tensor([(run.learning_rate, run.alpha) for run in runs]).T
    shape = len(class_weights), features.shape[1]
    start = torch.stack([initial_weights(*shape, run.seed) for run in runs]).to(class_weights)
    loss = FairLoss.build(cells, notion, alpha.contiguous(), class_weights)
    stack = Stack(features, loss, rates, start)
    if margins is not None:
        stack.weights.zero_()
        stack.offsets = (margins[:, 1:] - margins[:, :1]).T
    step, wanted_epochs = CudaGraphStep(stack.step, features.device), {s.epochs for s in grid}
    last_epoch, snapshots = max(wanted_epochs), {}
    for epoch in range(1, last_epoch + 1):
        step()
        if epoch in wanted_epochs:
            snapshots[epoch] = stack.weights.clone()
        on_step(epoch / last_epoch)
    on_host = {epoch: weights.cpu() for epoch, weights in snapshots.items()}
    heads = [head_from_differences(on_host[s.epochs][runs[replace(s, epochs=0)]]) for s in grid]
    if margins is None:
        return heads
    return [Head(np.hstack([np.eye(shape[0]), head.weight]), head.bias) for head in heads]


def head_from_differences(differences: Tensor) -> Head:
    """Builds a head from weights relative to the first class's. The last column is the bias."""
    weights = torch.cat([torch.zeros_like(differences[:1]), differences]).cpu().numpy()
    return Head(weights[:, :-1], weights[:, -1])
