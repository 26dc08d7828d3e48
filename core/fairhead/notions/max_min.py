from __future__ import annotations

from typing import TYPE_CHECKING

from fairhead.notions.base import Notion
from fairhead.notions.rates import Rate, recall

if TYPE_CHECKING:
    from torch import Tensor

    from fairhead.notions.cells import Cells


class MaxMin(Notion):
    name = "max_min"
    title = "Max-min"
    metric = "worst_group_accuracy"
    form = "floor"
    statistic = "loss"

    def rates(self, class_count: int, positive: int | None) -> list[Rate]:
        return [recall(label, class_count) for label in range(class_count)]

    def penalty(self, means: Tensor, cells: Cells) -> Tensor:
        """Equation 6 of Mao et al.: the worst cell's cross-entropy. It replaces the loss."""
        return (means[..., 0] * cells.compared).amax((1, 2))
