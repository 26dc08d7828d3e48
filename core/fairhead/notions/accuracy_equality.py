from __future__ import annotations

from typing import TYPE_CHECKING

from fairhead.notions.base import Notion
from fairhead.notions.rates import Rate, accuracy

if TYPE_CHECKING:
    from torch import Tensor

    from fairhead.notions.cells import Cells


class AccuracyEquality(Notion):
    name = "accuracy_equality"
    title = "Accuracy equality"
    metric = "accuracy_gap"
    statistic = "loss"

    def rates(self, class_count: int, positive: int | None) -> list[Rate]:
        return [accuracy(class_count)]

    def penalty(self, means: Tensor, cells: Cells) -> Tensor:
        """Equation 4 of Mao et al.: the range of the groups' cross-entropies."""
        return cells.spread(cells.group_mean(means[..., 0]), cells.compared_groups)
