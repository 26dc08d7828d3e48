from __future__ import annotations

from typing import TYPE_CHECKING

from fairhead.notions.base import Notion
from fairhead.notions.rates import Rate, recall

if TYPE_CHECKING:
    from torch import Tensor

    from fairhead.notions.cells import Cells


class EqualOpportunity(Notion):
    name = "equal_opportunity"
    title = "Equal opportunity"
    metric = "equal_opportunity_gap"
    needs = "positive"

    def rates(self, class_count: int, positive: int | None) -> list[Rate]:
        return [] if positive is None else [recall(positive, class_count)]

    def penalty(self, means: Tensor, cells: Cells) -> Tensor:
        positive = cells.positive
        return cells.spread(means[:, :, positive, positive], cells.compared[:, positive])
