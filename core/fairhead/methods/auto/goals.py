"""The fairness terms of `auto`'s loss, which allow for sampling noise in the rates."""

import math
from functools import lru_cache

import torch
from torch import Tensor

from fairhead.methods.auto.soft_rates import RateEstimates
from fairhead.metrics.intervals.margins import ONE_SIDED
from fairhead.notions import Notion

_POWER = 0.8416
"""The normal quantile of 80%, so that the test rows confirm the budget four times in five."""
_MOST_DRAWS = 128
_MOST_DRAWN_VALUES = 50_000


def expected_unfairness(estimates: RateEstimates, notion: Notion, seed: int) -> Tensor:
    """The gap that unseen rows should show, by simulation. For max-min, minus the worst rate."""
    noise = _draw_noise(estimates.values.shape[1:], seed).to(estimates.values)
    values = estimates.values + noise * (estimates.own_variance + estimates.test_variance).sqrt()
    lowest = values.where(estimates.compared, torch.inf).amin(2)
    if notion.form == "floor":
        return -lowest.amin(2).nan_to_num(posinf=0.0).mean(0)
    highest = values.where(estimates.compared, -torch.inf).amax(2)
    return (highest - lowest).clamp(min=0).amax(2).mean(0)


def excesses(estimates: RateEstimates, notion: Notion, budget: float) -> Tensor:
    """[head, comparison]: how far each comparison exceeds the budget less a safety margin.

    The margin covers the verdict's confidence bound, and the sampling error of both these rows and
    the test rows. A rate on few rows thus has a tight limit, and one on many may use most of the
    budget.
    """
    values, own, test, compared = _comparisons(estimates, notion)
    margin = ONE_SIDED * test.sqrt() + _POWER * (own + test).sqrt()
    if notion.form == "floor":
        beyond = budget + margin - values
    else:
        beyond = values - (budget - margin).maximum(_noise_range(estimates, own) / 2)
    return (beyond.relu() * compared).flatten(1)


def attainable(estimates: RateEstimates, notion: Notion) -> Tensor:
    """[head]: the estimated metric. A gap counts as no smaller than its sampling noise."""
    values, own, _, compared = _comparisons(estimates, notion)
    if notion.form == "floor":
        return values.where(compared, 1.0).flatten(1).amin(1)
    return (values.maximum(_noise_range(estimates, own)) * compared).flatten(1).amax(1)


def _noise_range(estimates: RateEstimates, variance: Tensor) -> Tensor:
    """Slightly more than the gap that sampling noise alone produces among this many equal groups.

    Pushing an estimated gap far below this only fits noise, and costs accuracy.
    """
    return math.log2(max(estimates.values.shape[1], 2)) * variance.sqrt()


def _comparisons(estimates: RateEstimates, notion: Notion) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Values, own and test variances, and a mask, for each pair of groups or (max-min) cell."""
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
