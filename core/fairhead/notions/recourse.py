from __future__ import annotations

from typing import TYPE_CHECKING

from fairhead.notions.base import Notion
from fairhead.notions.rates import Rate, selection

if TYPE_CHECKING:
    from torch import Tensor

    from fairhead.notions.cells import Cells

LEAST_MEAN_DISTANCE = 0.5
"""In logits. The metric ignores scale, so without this floor a head whose logits are still tiny
could close the gap by refusing everyone, and training would be stuck there."""


class Recourse(Notion):
    name = "recourse"
    title = "Recourse"
    metric = "recourse_gap"
    form = "distance"
    needs = "favourable"
    statistic = "shortfall"

    def rates(self, class_count: int, positive: int | None) -> list[Rate]:
        return [selection(0, class_count)]

    def penalty(self, means: Tensor, cells: Cells) -> Tensor:
        """The metric itself: it is differentiable wherever no prediction flips."""
        shortfall = cells.population_mean(means[..., 0])
        refused = cells.population_mean(means[..., 1])
        compared = cells.compared_groups & (refused > 0)
        gap = cells.spread(shortfall / refused.where(compared, 1.0), compared)
        group_weights = cells.population_weights.sum(1) * cells.compared_groups
        all_shortfall = shortfall @ group_weights
        all_refused = refused @ group_weights
        mean = all_shortfall / all_refused.where(all_refused > 0, 1.0)
        return gap / mean.clamp(min=LEAST_MEAN_DISTANCE)
