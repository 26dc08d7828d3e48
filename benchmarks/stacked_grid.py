"""FDR's 60 settings, stacked and one at a time: `python -m benchmarks.stacked_grid`."""

import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from benchmarks.cases import UTKFACE
from benchmarks.tables import print_table
from fairhead.heads.cells import Cells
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
from fairhead.notions import NOTIONS
from fairhead.population import Part
from fairhead.sampling import capped_sample

ROWS_PER_CELL = 1569
"""As in the paper's balanced sample of CelebA: 6,276 rows."""
NOTION = NOTIONS["equalized_odds"]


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


def main() -> None:
    bench = UTKFACE.bench()
    population = bench.population
    rows = capped_sample(population, population.rows_in(Part.TRAIN), ROWS_PER_CELL, seed=0)
    features, labels = bench.features_of(rows).cpu(), bench.labels_of(rows).cpu()
    groups = torch.tensor(population.grouping.codes[rows]).long()
    cells = Cells(groups, labels, bench.constraint)
    grid = [HeadSettings(**settings) for settings in Fdr().grid(NOTION)]

    def stacked(dtype: torch.dtype) -> Callable[[list[HeadSettings]], list[Head]]:
        return lambda grid: fit_stacked(features.to(dtype), cells, NOTION, torch.ones(2), grid, 0)

    ways = {
        "plain loop": lambda grid: [plain_loop(features, labels, groups, each) for each in grid],
        "stacked, float32": stacked(torch.float32),
        "stacked, bfloat16 products": stacked(torch.bfloat16),
    }
    test, results = population.rows_in(Part.TEST), []
    for name, fit in ways.items():
        fit([replace(settings, epochs=2) for settings in grid])
        began = time.perf_counter()
        heads = fit(grid)
        seconds = time.perf_counter() - began
        logits = np.stack([head.logits(bench.features[test]) for head in heads])
        scores = score_heads(logits, population, test, NOTION, population.grouping.judged)
        results.append((name, seconds, scores.af.mean()))
    print_table(
        f"{len(grid)} settings on {len(rows):,} x {features.shape[1]} features",
        ["Way", "Seconds", "Times faster", "Mean test AF of the heads"],
        [[name, f"{s:.1f}", f"{results[0][1] / s:.1f}", f"{af:.4f}"] for name, s, af in results],
    )


if __name__ == "__main__":
    main()
