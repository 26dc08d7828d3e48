"""What `auto` makes of a head's estimated rates, allowing for the noise in them."""

import math
from functools import lru_cache

import torch
from torch import Tensor

from fairhead.methods.auto.soft_rates import RateEstimates
from fairhead.metrics.intervals.margins import ONE_SIDED
from fairhead.notions import Notion

_POWER = 0.8416
"""The normal quantile of 80%: how often test rows should confirm a budget that was aimed at."""
_MOST_DRAWS = 128
_MOST_DRAWN_VALUES = 50_000


def expected_unfairness(estimates: RateEstimates, notion: Notion, seed: int) -> Tensor:
    """The mean of the gap, or of minus the floor, that unseen rows would show."""
    noise = _draw_noise(estimates.values.shape[1:], seed).to(estimates.values)
    values = estimates.values + noise * (estimates.own_variance + estimates.test_variance).sqrt()
    lowest = values.where(estimates.compared, torch.inf).amin(2)
    if notion.form == "floor":
        return -lowest.amin(2).nan_to_num(posinf=0.0).mean(0)
    highest = values.where(estimates.compared, -torch.inf).amax(2)
    return (highest - lowest).clamp(min=0).amax(2).mean(0)


def excesses(estimates: RateEstimates, notion: Notion, budget: float) -> Tensor:
    """[head, comparison]: how far each lies beyond the budget, once its own margin is left.

    The margin is what the verdict's bound will take, plus enough for the luck of both samples. So
    a rate on few rows is pressed close to parity, and one on many may use most of the budget.
    """
    values, own, test, compared = _comparisons(estimates, notion)
    margin = ONE_SIDED * test.sqrt() + _POWER * (own + test).sqrt()
    if notion.form == "floor":
        beyond = budget + margin - values
    else:
        beyond = values - (budget - margin).maximum(_noise_range(estimates, own) / 2)
    return (beyond.relu() * compared).flatten(1)


def attainable(estimates: RateEstimates, notion: Notion) -> Tensor:
    """[head]: the metric as estimated, but no finer than these rows can tell."""
    values, own, _, compared = _comparisons(estimates, notion)
    if notion.form == "floor":
        return values.where(compared, 1.0).flatten(1).amin(1)
    return (values.maximum(_noise_range(estimates, own)) * compared).flatten(1).amax(1)


def _noise_range(estimates: RateEstimates, variance: Tensor) -> Tensor:
    """A little over the gap that luck alone puts between the furthest of so many equal groups.

    Pressing an estimate far below it only fits noise, at a real cost in accuracy.
    """
    return math.log2(max(estimates.values.shape[1], 2)) * variance.sqrt()


def _comparisons(estimates: RateEstimates, notion: Notion) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Values, both variances and a mask: of each cell for a floor, else of each pair of groups."""
    values, compared = estimates.values, estimates.compared
    own, test = estimates.own_variance, estimates.test_variance
    if notion.form == "floor":
        return values, own, test, compared
    first, second = torch.triu_indices(values.shape[1], values.shape[1], 1, device=values.device)
    return (
        (values[:, first] - values[:, second]).abs(),
        own[:, first] + own[:, second],
        test[:, first] + test[:, second],
        compared[:, first] & compared[:, second],
    )


@lru_cache(maxsize=4)
def _draw_noise(shape: torch.Size, seed: int) -> Tensor:
    """[draw, 1, group, rate] of standard normal values, in mirrored pairs."""
    count = max(2, min(_MOST_DRAWS, _MOST_DRAWN_VALUES // max(shape.numel(), 1)))
    noise = torch.randn(count, 1, *shape, generator=torch.Generator().manual_seed(seed))
    return torch.cat([noise, -noise])
