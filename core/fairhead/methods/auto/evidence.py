"""The rows that `auto` learns from, with their folds and weights."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from fairhead.common.arrays import Floats, Ints, Mask
from fairhead.common.population import Part, Population
from fairhead.common.sampling import (
    capped_sample,
    cell_codes,
    cell_totals,
    deal_folds,
    effective_rows,
    weights_among,
)
from fairhead.methods.context import FitContext

MOST_ROWS_PER_CELL = 12_000
"""A rate on this many rows has a standard error under 0.005, so more would only cost time."""
_TYPICAL_VARIANCE = 0.2
"""The variance p(1 - p) of whether one row is classified correctly."""


@dataclass(frozen=True)
class Evidence:
    context: FitContext
    rows: Ints
    folds: Ints
    fold_count: int
    weights: Floats
    """The rows' sample weights."""
    trust: Floats
    """A further weight from 0 to 1, which is lower for rows that the backbone has memorised."""

    @classmethod
    def gather(cls, context: FitContext, fold_count: int, seed: int) -> "Evidence":
        population = context.population
        known = population.rows_in(Part.TRAIN, Part.VALIDATION)
        trust = np.ones(len(population.labels)) if context.unseen is None else context.unseen.trust
        known = known[trust[known] > 0]
        rows = capped_sample(population, known, MOST_ROWS_PER_CELL, seed)
        folds = deal_folds(population, rows, fold_count, seed + 1)
        return cls(context, rows, folds, fold_count, weights_among(population, rows), trust[rows])

    @property
    def population(self) -> Population:
        return self.context.population

    @property
    def is_train(self) -> Mask:
        is_train: Mask = self.population.parts[self.rows] == Part.TRAIN
        return is_train

    @property
    def outside_each_fold(self) -> Tensor:
        """[fold, row]: 1 for the rows that the fold's heads are fitted on."""
        return self.tensor(self.folds != np.arange(self.fold_count)[:, None])

    def tensor(self, values: Floats | Mask) -> Tensor:
        return self.context.runtime.tensor(values, torch.float32)

    def only(self, kept: Mask) -> "Evidence":
        return replace(
            self,
            rows=self.rows[kept],
            folds=self.folds[kept],
            weights=self.weights[kept],
            trust=self.trust[kept],
        )

    def loss_weights(self, class_shares: Floats | None = None) -> Floats:
        """Row weights for the loss, which sum to 1.

        Each cell keeps its true share of the objective, even if it was subsampled. Within a cell,
        rows count in proportion to their weight times their trust.
        """
        population = self.population
        known = population.rows_in(Part.TRAIN, Part.VALIDATION)
        by_row = weights_among(population, known)
        by_class = self.context.class_weights(known, by_row, class_shares)
        by_row = by_row * by_class[population.labels[known]]
        by_cell = np.bincount(cell_codes(population, known), by_row)
        cells = cell_codes(population, self.rows)
        say = self.weights * self.trust
        weights = by_cell[cells] * say / np.bincount(cells, say)[cells]
        return np.asarray(weights / weights.sum())

    def doubting_memorised_rows(self, correctness: Floats) -> "Evidence":
        """Lowers the trust in train rows if the backbone has memorised them.

        The sign is that out-of-fold heads do better on train rows than on validation rows. That
        advantage is taken as the bias of a rate on train rows, and their trust becomes
        variance / (variance + bias^2), where the variance is that of the smallest cell's rate.
        """
        is_train, weights = self.is_train, self.loss_weights(self.context.objective_shares)
        if is_train.all() or not is_train.any():
            return self
        (on_train, train_variance), (on_rest, rest_variance) = (
            _mean_and_variance(correctness[part], weights[part]) for part in (is_train, ~is_train)
        )
        squared_bias = max(max(on_train - on_rest, 0) ** 2 - train_variance - rest_variance, 0)

        population, train = self.population, self.only(is_train)
        sizes, labels = population.grouping.constrained, population.labels[self.rows]
        counts = effective_rows(
            cell_totals(population, train.rows, train.weights)[1:],
            cell_totals(population, train.rows, train.weights**2)[1:],
        )
        smallest = counts.min(axis=0, where=sizes.rows >= sizes.minimum, initial=len(self.rows))
        variance = _TYPICAL_VARIANCE / smallest.clip(min=1)
        by_label = variance / (variance + squared_bias)
        return replace(self, trust=np.where(is_train, by_label[labels], 1.0))


def _mean_and_variance(values: Floats, weights: Floats) -> tuple[float, float]:
    shares = weights / weights.sum()
    mean = float(shares @ values)
    return mean, float(shares**2 @ (values - mean) ** 2)
