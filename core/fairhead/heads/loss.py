"""The objectives of Mao et al.: weighted cross-entropy with a notion's penalty."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import one_hot, pad

from fairhead.heads.statistics import STATISTICS, Outputs
from fairhead.notions import Notion
from fairhead.notions.cells import Cells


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

    def gradient_of_differences(self, differences: Tensor) -> Tensor:
        """The gradient by logit, where both are given relative to the first class's."""
        if differences.shape[1] == 1 and (
            not self.notion or self.notion.statistic == "probability"
        ):
            return self._binary_gradient(differences[:, 0])[:, None]
        by_class = self.gradient(pad(differences, (0, 0, 1, 0)))
        return by_class[:, 1:] - by_class[:, :1]

    def _binary_gradient(self, log_odds: Tensor) -> Tensor:
        """A faster `gradient_of_differences` for two classes, which uses a sigmoid."""
        second = log_odds.sigmoid()
        gradient = (second - self.truth[1]).mul_(2 * self.row_weights)
        if self.notion is None:
            return gradient
        means = self.cells.means(second[:, None])
        by_cell = self._penalty_gradient(
            self.notion, torch.cat([self.cells.present[..., None] - means, means], 3)
        )
        by_row = self.cells.to_rows(2 * by_cell.diff(dim=3))[:, 0]
        return gradient.addcmul_(by_row, second.addcmul_(second, second, value=-1))

    def _penalty_gradient(self, notion: Notion, means: Tensor) -> Tensor:
        with torch.enable_grad():
            penalty = notion.penalty(means.requires_grad_(), self.cells)
            return torch.autograd.grad(penalty, means, self.alpha)[0]

    def gradient(self, logits: Tensor) -> Tensor:
        """The gradient of `value`. For speed, autograd runs only on the few cell means."""
        outputs = Outputs(logits, self.truth, self.cells.favourable)
        if self.notion is None:
            return outputs.residuals * self.row_weights
        statistic = STATISTICS[self.notion.statistic]
        by_cell = self._penalty_gradient(self.notion, self.cells.means(statistic.values(outputs)))
        gradient = statistic.pull_back(outputs, self.cells.to_rows(by_cell))
        return gradient.addcmul_(outputs.residuals, self.row_weights)
