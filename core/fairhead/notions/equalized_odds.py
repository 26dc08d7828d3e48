from __future__ import annotations

from typing import TYPE_CHECKING

from fairhead.notions.base import Notion
from fairhead.notions.rates import Rate, predicted_given

if TYPE_CHECKING:
    from torch import Tensor

    from fairhead.notions.cells import Cells


class EqualizedOdds(Notion):
    name = "equalized_odds"
    title = "Equalized odds"
    metric = "equalized_odds_gap"

    def rates(self, class_count: int, positive: int | None) -> list[Rate]:
        # With two classes, the second prediction's rates mirror the first's.
        predictions = [positive or 0] if class_count == 2 else range(class_count)
        return [predicted_given(k, j, class_count) for j in range(class_count) for k in predictions]

    def penalty(self, means: Tensor, cells: Cells) -> Tensor:
        """Equation 2 of Mao et al., which divides each kind of error by the whole group's size."""
        errors = means * (cells.share_of_group[..., None] * cells.is_error)
        return cells.spread(errors, cells.compared[..., None]).sum((1, 2))
