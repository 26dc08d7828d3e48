"""Full-batch SGD for a whole search grid of heads at once.

The heads share their features, so they sit in one matrix and a step is two matrix products for all
of them. Settings that differ only in their number of epochs are snapshots of one run.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from fairhead.heads.cells import Cells
from fairhead.heads.linear import Head
from fairhead.heads.loss import FairLoss
from fairhead.notions import Notion

MOMENTUM = 0.9
WEIGHT_DECAY = 5e-4


@dataclass(frozen=True)
class HeadSettings:
    learning_rate: float
    epochs: int
    alpha: float = 0.0


def initial_weights(class_count: int, width: int, seed: int) -> Tensor:
    """Drawn as `torch.nn.Linear` draws them. The last column is the bias."""
    draws = torch.rand(class_count, width + 1, generator=torch.Generator().manual_seed(seed))
    weights: Tensor = (2 * draws - 1) / width**0.5
    return weights


@torch.no_grad()
def fit_stacked(
    features: Tensor,
    cells: Cells,
    notion: Notion | None,
    class_weights: Tensor,
    grid: Sequence[HeadSettings],
    seed: int,
    on_step: Callable[[float], None] = lambda done: None,
) -> list[Head]:
    """One head for each of the grid's settings, all from the same initial weights.

    With bfloat16 features only the two products are that coarse: weights and loss stay in the
    precision of `class_weights`.
    """
    runs = list(dict.fromkeys((settings.learning_rate, settings.alpha) for settings in grid))
    learning_rate, alpha = class_weights.new_tensor(runs).T
    loss = FairLoss.build(cells, notion, alpha.contiguous(), class_weights)
    row_count, width = features.shape
    class_count = len(class_weights)

    # Only differences between logits matter, so the first class's weights are subtracted from the
    # others' and never stored. With two classes that halves both products.
    start = initial_weights(class_count, width, seed).to(class_weights)
    weights = (start[1:] - start[0]).repeat(len(runs), 1, 1)
    weight, bias = weights[..., :-1], weights[..., -1:]
    velocity = torch.zeros_like(weights)
    logits = class_weights.new_zeros(len(runs), class_count, row_count)
    columns = features.T

    wanted_epochs = {settings.epochs for settings in grid}
    last_epoch = max(wanted_epochs)
    snapshots = {}
    for epoch in range(1, last_epoch + 1):
        products = (weight.flatten(0, 1).to(features) @ columns).view(len(runs), -1, row_count)
        torch.add(products, bias, out=logits[:, 1:])
        by_class = loss.gradient(logits)
        by_difference = by_class[:, 1:] - by_class[:, :1]
        velocity.mul_(MOMENTUM).add_(weights, alpha=WEIGHT_DECAY)
        velocity[..., :-1] += (by_difference.flatten(0, 1).to(features) @ features).view_as(weight)
        velocity[..., -1] += by_difference.sum(2)
        weights.addcmul_(velocity, learning_rate[:, None, None], value=-1)
        if epoch in wanted_epochs:
            snapshots[epoch] = weights.clone()
        on_step(epoch / last_epoch)

    return [
        head_from_differences(snapshots[s.epochs][runs.index((s.learning_rate, s.alpha))])
        for s in grid
    ]


def head_from_differences(differences: Tensor) -> Head:
    """From each class's weights less the first class's, with the bias as the last column."""
    weights = torch.cat([torch.zeros_like(differences[:1]), differences]).cpu().numpy()
    return Head(weights[:, :-1], weights[:, -1])
