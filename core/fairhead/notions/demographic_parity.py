from __future__ import annotations

from typing import TYPE_CHECKING

from fairhead.notions.base import Notion
from fairhead.notions.rates import Rate, selection

if TYPE_CHECKING:
    from torch import Tensor

    from fairhead.notions.cells import Cells


class DemographicParity(Notion):
    name = "demographic_parity"
    title = "Demographic parity"
    metric = "demographic_parity_gap"
    needs = "positive"

    def rates(self, class_count: int, positive: int | None) -> list[Rate]:
        return [] if positive is None else [selection(positive, class_count)]

    def penalty(self, means: Tensor, cells: Cells) -> Tensor:
        selected = cells.population_mean(means[..., cells.positive])
        return cells.spread(selected, cells.compared_groups)
