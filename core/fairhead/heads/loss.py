"""The objectives of Mao et al.: weighted cross-entropy with a notion's penalty."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from fairhead.heads.cells import Cells
from fairhead.heads.statistics import STATISTICS, Outputs
from fairhead.notions import Notion


@dataclass(frozen=True)
class FairLoss:
    """The loss of a stack of heads on one batch. Without a notion it has no penalty."""

    cells: Cells
    notion: Notion | None
    alpha: Tensor
    """One per head."""
    truth: Tensor
    row_weights: Tensor

    @classmethod
    def build(
        cls, cells: Cells, notion: Notion | None, alpha: Tensor, class_weights: Tensor
    ) -> "FairLoss":
        truth = one_hot(cells.labels, len(class_weights)).T.to(alpha.dtype).contiguous()
        weights = cells.weights * class_weights[cells.labels]
        weights = weights / weights.sum()
        if notion is not None and notion.form == "floor":
            return cls(cells, notion, torch.ones_like(alpha), truth, torch.zeros_like(weights))
        return cls(cells, notion, alpha, truth, weights)

    def value(self, logits: Tensor) -> Tensor:
        """One loss per head, from logits laid out as [head, class, row]."""
        outputs = Outputs(logits, self.truth, self.cells.favourable)
        loss = outputs.losses[:, 0] @ self.row_weights
        if self.notion is None:
            return loss
        means = self.cells.means(STATISTICS[self.notion.statistic].values(outputs))
        return loss + self.alpha * self.notion.penalty(means, self.cells)

    def gradient(self, logits: Tensor) -> Tensor:
        """The gradient of `value`. Autograd only sees the few cell means, never the rows."""
        outputs = Outputs(logits, self.truth, self.cells.favourable)
        if self.notion is None:
            return outputs.residuals * self.row_weights
        statistic = STATISTICS[self.notion.statistic]
        means = self.cells.means(statistic.values(outputs)).requires_grad_()
        with torch.enable_grad():
            (by_cell,) = torch.autograd.grad(
                self.notion.penalty(means, self.cells), means, self.alpha
            )
        gradient = statistic.pull_back(outputs, self.cells.to_rows(by_cell))
        return gradient.addcmul_(outputs.residuals, self.row_weights)
