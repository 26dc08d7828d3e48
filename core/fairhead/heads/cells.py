"""Rows sorted into cells (a group and a label), as the notions' penalties see them."""

from dataclasses import dataclass

import torch
from torch import Tensor

from fairhead.population import UNKNOWN, CellSizes


@dataclass(frozen=True)
class Constraint:
    """What stays the same for every batch of a job."""

    sizes: CellSizes
    positive: int | None = None
    favourable: int | None = None


class Cells:
    """A batch's rows by cell. Empty and small cells drop out of every comparison."""

    def __init__(
        self,
        groups: Tensor,
        labels: Tensor,
        constraint: Constraint,
        dtype: torch.dtype = torch.float32,
    ) -> None:
        self.labels = labels
        self.positive = constraint.positive
        self.favourable = constraint.favourable
        self.population_rows = torch.tensor(constraint.sizes.rows, dtype=dtype).to(labels.device)
        group_count, class_count = self.population_rows.shape
        cell = (groups * class_count + labels).where(groups != UNKNOWN, UNKNOWN)
        members = membership(cell, group_count * class_count, dtype)
        self.rows = members.sum(0).view(group_count, class_count)
        self._averager = (members / members.sum(0).clamp(min=1)).T.contiguous()
        self.is_error = 1 - torch.eye(class_count, dtype=dtype, device=labels.device)

        present = self.rows > 0
        large = self.population_rows >= constraint.sizes.minimum
        self.compared = present & large
        large_groups = self.population_rows.sum(1) >= constraint.sizes.minimum
        self.compared_groups = present.any(1) & large_groups
        self._batch_shares = _shares(self.rows)
        self._population_shares = _shares(self.population_rows * present)
        # A group with a small cell cannot be balanced like the rest, so its own shares would make
        # equal rates look unequal. It borrows those of the whole groups.
        whole = large.all(1, keepdim=True)
        pooled = (self.rows * whole).sum(0)
        borrowed = _shares(pooled).where(pooled.sum() > 0, 1 / class_count)
        self.share_of_group = self._batch_shares.where(whole, borrowed)

    def means(self, values: Tensor) -> Tensor:
        """[head, channel, row] to [head, group, label, channel]. An empty cell's mean is 0."""
        return torch.unflatten((values @ self._averager.T).mT, 1, self.rows.shape)

    def to_rows(self, gradient: Tensor) -> Tensor:
        """The transpose of `means`: hands each cell's gradient to its rows."""
        return gradient.flatten(1, 2).mT.contiguous() @ self._averager

    def group_mean(self, means: Tensor) -> Tensor:
        """[head, group, label] to each group's mean over the batch's rows."""
        return (means * self._batch_shares).sum(2)

    def population_mean(self, means: Tensor) -> Tensor:
        """Like `group_mean`, with labels in their true proportions: balancing changes those."""
        return (means * self._population_shares).sum(2)

    @staticmethod
    def spread(values: Tensor, compared: Tensor) -> Tensor:
        """The range over the compared groups (axis 1), or 0 where there are fewer than two."""
        highest = values.where(compared, -torch.inf).amax(1)
        lowest = values.where(compared, torch.inf).amin(1)
        return (highest - lowest).where(highest > -torch.inf, 0.0)


def membership(cells: Tensor, count: int, dtype: torch.dtype) -> Tensor:
    """[row, cell]. For the usual few cells, a product with this beats any scatter."""
    return cells[:, None].eq(torch.arange(count, device=cells.device)).to(dtype)


def _shares(rows: Tensor) -> Tensor:
    total = rows.sum(-1, keepdim=True)
    return rows / total.where(total > 0, 1.0)
