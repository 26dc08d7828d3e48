"""FDR's 60 settings, stacked and one at a time."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from benchmarks.cases import NOTION, UTKFACE
from benchmarks.speed.timing import Row, faster, timed
from fairhead.common.population import Part
from fairhead.common.sampling import capped_sample
from fairhead.heads.linear import Head
from fairhead.heads.stacked import (
    MOMENTUM,
    WEIGHT_DECAY,
    HeadSettings,
    fit_stacked,
    initial_weights,
)
from fairhead.methods.last_layer import Fdr
from fairhead.metrics.points import score_heads
from fairhead.notions.cells import Cells

ROWS_PER_CELL = 1569
"""As in the paper's balanced sample of CelebA: 6,276 rows."""


def plain_loop(features: Tensor, labels: Tensor, groups: Tensor, settings: HeadSettings) -> Head:
    """Equation 2 with autograd, on tensors that are already in memory."""
    layer, start = nn.Linear(features.shape[1], 2), initial_weights(2, features.shape[1], seed=0)
    layer.load_state_dict({"weight": start[:, :-1], "bias": start[:, -1]})
    optimizer = torch.optim.SGD(
        layer.parameters(), settings.learning_rate, MOMENTUM, weight_decay=WEIGHT_DECAY
    )
    y, a = labels.float(), groups.float()
    contrast = a / a.sum() - (1 - a) / (1 - a).sum()
    for _ in range(settings.epochs):
        optimizer.zero_grad()
        logits = layer(features)
        p = logits.softmax(1)[:, 1]
        penalty = (p * (1 - y) @ contrast).abs() + ((1 - p) * y @ contrast).abs()
        (nn.functional.cross_entropy(logits, labels) + settings.alpha * penalty).backward()
        optimizer.step()
    return Head(layer.weight.detach().numpy(), layer.bias.detach().numpy())


def measure() -> Iterator[Row]:
    context = UTKFACE.context()
    population = context.population
    rows = capped_sample(population, population.rows_in(Part.TRAIN), ROWS_PER_CELL, seed=0)
    features, labels = context.features_of(rows), context.labels_of(rows)
    groups = torch.tensor(population.grouping.codes[rows]).long()
    cells, test = Cells(groups, labels, context.constraint), population.rows_in(Part.TEST)
    grid = [HeadSettings(**settings) for settings in Fdr().grid(NOTION)]

    def plain(grid: list[HeadSettings]) -> list[Head]:
        return [plain_loop(features, labels, groups, settings) for settings in grid]

    def stacked(grid: list[HeadSettings]) -> list[Head]:
        return fit_stacked(features.to(context.runtime.dtype), cells, NOTION, torch.ones(2), grid)

    def mean_af(heads: list[Head]) -> float:
        logits = np.stack([head.logits(context.features[test]) for head in heads])
        return score_heads(logits, population, test, NOTION, population.grouping.judged).af.mean()

    for fit in (plain, stacked):
        fit([replace(settings, epochs=2) for settings in grid])
    (slow, theirs), (fast, ours) = timed(lambda: plain(grid)), timed(lambda: stacked(grid))
    work = f"FDR's grid, {len(rows):,} x {features.shape[1]}"
    yield faster(work, slow, fast, 40, (mean_af(theirs), mean_af(ours)))
