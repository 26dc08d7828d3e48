"""Rows sorted into cells (a group and a label), as the notions' penalties see them."""

from dataclasses import dataclass

import torch
from torch import Tensor

from fairhead.common.arrays import Floats, Mask
from fairhead.common.population import UNKNOWN, CellSizes


@dataclass(frozen=True)
class Constraint:
    """What stays the same for every batch of a job."""

    sizes: CellSizes
    positive: int | None = None
    favourable: int | None = None
    mean_weights: Floats | float = 1.0
    """Each cell's mean weight in the population, as [group, label]."""
    members: Mask | None = None
    """[atom, group], if groups share rows. A row's code is then its atom."""
    families: Mask | None = None
    """[family, group]. By default, all groups are compared with each other."""


class Cells:
    """A batch's rows by cell. Empty and small cells drop out of every comparison."""

    def __init__(
        self,
        groups: Tensor,
        labels: Tensor,
        constraint: Constraint,
        dtype: torch.dtype = torch.float32,
        weights: Tensor | None = None,
    ) -> None:
        self.labels = labels
        self.weights = torch.ones_like(labels, dtype=dtype) if weights is None else weights
        self.positive = constraint.positive
        self.favourable = constraint.favourable
        sizes = constraint.sizes
        population_rows = self.weights.new_tensor(sizes.rows)
        self.population_weights = self.weights.new_tensor(sizes.rows * constraint.mean_weights)
        group_count, class_count = self._shape = sizes.rows.shape
        members = _members(groups, labels, constraint, dtype) * self.weights[:, None]
        self._families: list[Tensor] = []
        if constraint.families is not None and len(constraint.families) > 1:
            self._families = list(labels.new_tensor(constraint.families, dtype=torch.bool))
        totals = members.sum(0).view(group_count, class_count)
        self._averager = _shares(members.T.contiguous())
        self.is_error = 1 - torch.eye(class_count, dtype=dtype, device=labels.device)

        present = totals > 0
        self.present = present.to(dtype)
        large = population_rows >= sizes.minimum
        self.compared = present & large
        large_groups = population_rows.sum(1) >= sizes.minimum
        self.compared_groups = present.any(1) & large_groups
        self._batch_shares = _shares(totals)
        self._population_shares = _shares(self.population_weights * present)
        # A group with a small cell cannot be balanced like the others, so its own label shares
        # would make equal rates look unequal. It uses the shares of the groups that have no small
        # cell.
        whole = large.all(1, keepdim=True)
        pooled = (totals * whole).sum(0)
        borrowed = _shares(pooled).where(pooled.sum() > 0, 1 / class_count)
        self.share_of_group = self._batch_shares.where(whole, borrowed)

    def means(self, values: Tensor) -> Tensor:
        """[head, channel, row] to [head, group, label, channel]. An empty cell's mean is 0."""
        return torch.unflatten((values @ self._averager.T).mT, 1, self._shape)

    def to_rows(self, gradient: Tensor) -> Tensor:
        """The transpose of `means`: hands each cell's gradient to its rows."""
        return gradient.flatten(1, 2).mT.contiguous() @ self._averager

    def group_mean(self, means: Tensor) -> Tensor:
        """[head, group, label] to each group's mean over the batch's rows."""
        return (means * self._batch_shares).sum(2)

    def population_mean(self, means: Tensor) -> Tensor:
        """Like `group_mean`, with each label weighted as in the population, not the batch."""
        return (means * self._population_shares).sum(2)

    def spread(self, values: Tensor, compared: Tensor) -> Tensor:
        """The widest range over one family's compared groups (axis 1), or 0 without two."""
        if not self._families:
            return _range(values, compared)
        shape = (-1, *[1] * (values.dim() - 2))
        ranges = [_range(values, compared & family.view(shape)) for family in self._families]
        return torch.stack(ranges).amax(0)


def _range(values: Tensor, compared: Tensor) -> Tensor:
    highest = values.where(compared, -torch.inf).amax(1)
    lowest = values.where(compared, torch.inf).amin(1)
    return (highest - lowest).where(highest > -torch.inf, 0.0)


def _members(codes: Tensor, labels: Tensor, constraint: Constraint, dtype: torch.dtype) -> Tensor:
    """[row, cell]: 1 in each cell that the row belongs to."""
    group_count, class_count = constraint.sizes.rows.shape
    known = codes != UNKNOWN
    if constraint.members is None:
        cells = (codes * class_count + labels).where(known, UNKNOWN)
        return membership(cells, group_count * class_count, dtype)
    groups = labels.new_tensor(constraint.members[codes.numpy(force=True)], dtype=dtype)
    by_label = membership(labels, class_count, dtype) * known[:, None]
    return (groups[:, :, None] * by_label[:, None]).flatten(1)


def membership(cells: Tensor, count: int, dtype: torch.dtype) -> Tensor:
    """[row, cell]. For the usual few cells, a product with this beats any scatter."""
    return cells[:, None].eq(torch.arange(count, device=cells.device)).to(dtype)


def divisor(totals: Tensor) -> Tensor:
    """Replaces totals of 0 with 1, so that dividing by them gives shares of 0."""
    return totals.where(totals > 0, 1.0)


def _shares(parts: Tensor) -> Tensor:
    return parts / divisor(parts.sum(-1, keepdim=True))
