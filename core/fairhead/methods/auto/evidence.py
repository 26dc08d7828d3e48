"""The rows that `auto` learns from, with their folds and weights."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fairhead.common.arrays import Floats, Ints, Mask
from fairhead.common.population import Part, Population
from fairhead.common.sampling import (
    capped_sample,
    cell_codes,
    deal_folds,
    effective_rows,
    group_totals,
    weights_among,
)
from fairhead.methods.context import FitContext

MOST_ROWS_PER_CELL = 12_000
"""A rate on this many rows has a standard error under 0.005, so more would only cost time."""
_TYPICAL_VARIANCE = 0.2
"""The variance p(1 - p) of whether one row is classified correctly."""
_LEAST_TRUST = 0.02


@dataclass(frozen=True)
class Evidence:
    context: FitContext
    rows: Ints
    """In the order of their labels."""
    folds: Ints
    fold_count: int
    trust: Floats
    """A weight from 0 to 1, which is lower for rows that the backbone has memorised."""
    guesses: Floats | None = None
    """[row, group]: the chance of each group, if the rows without one are to count in the rates."""

    @classmethod
    def gather(cls, context: FitContext, fold_count: int, seed: int) -> "Evidence":
        population = context.population
        known = population.rows_in(Part.TRAIN, Part.VALIDATION)
        trust = np.ones(len(population.labels)) if context.unseen is None else context.unseen.trust
        rows = capped_sample(population, known[trust[known] > 0], MOST_ROWS_PER_CELL, seed)
        rows = rows[np.argsort(population.labels[rows], kind="stable")]
        folds = deal_folds(population, rows, fold_count, seed + 1)
        return cls(context, rows, folds, fold_count, trust[rows])

    @property
    def population(self) -> Population:
        return self.context.population

    @cached_property
    def labels(self) -> Ints:
        return self.population.labels[self.rows].astype(np.intp)

    @property
    def is_train(self) -> Mask:
        is_train: Mask = self.population.parts[self.rows] == Part.TRAIN
        return is_train

    @property
    def is_trusted(self) -> Mask:
        """The rows that count for enough to be worth their time."""
        return self.trust > min(_LEAST_TRUST, self.trust.max() / 2)

    @property
    def outside_each_fold(self) -> Mask:
        """[fold, row]: the rows that the fold's heads are fitted on."""
        outside = self.folds != np.arange(self.fold_count)[:, None]
        return np.asarray(outside | ~outside.any(axis=1, keepdims=True))

    @property
    def identity(self) -> list[object]:
        """What a cached fit depends on, besides the features, labels and weights."""
        population, grouping = self.population, self.population.grouping
        sizes = grouping.constrained
        return [
            *(self.rows, self.folds, self.fold_count, self.trust, *grouping.pairs(self.rows)),
            *(grouping.families, sizes.rows >= sizes.minimum, sizes.decision_groups, sizes.minimum),
            *(population.positive, population.favourable, self.context.objective),
            *(population.selection_rate, population.error_costs, self.independence),
        ]

    @cached_property
    def independence(self) -> float:
        """The number of clusters for each row."""
        if (clusters := self.population.clusters) is None:
            return 1.0
        known = self.population.rows_in(Part.TRAIN, Part.VALIDATION)
        return len(np.unique(clusters[known])) / len(known)

    def only(self, kept: Mask) -> "Evidence":
        return replace(
            self,
            rows=self.rows[kept],
            folds=self.folds[kept],
            trust=self.trust[kept],
            guesses=None if self.guesses is None else self.guesses[kept],
        )

    @cached_property
    def shares(self) -> Floats:
        """The share of the population that each row stands for.

        Each cell keeps its true share, even if it was subsampled. Within a cell, rows count in
        proportion to their weight times their trust.
        """
        population = self.population
        known = population.rows_in(Part.TRAIN, Part.VALIDATION)
        by_cell = np.bincount(cell_codes(population, known), weights_among(population, known))
        cells = cell_codes(population, self.rows)
        say = weights_among(population, self.rows) * self.trust
        shares = by_cell[cells] * say / np.bincount(cells, say)[cells]
        return np.asarray(shares / shares.sum())

    def loss_weights(self, class_shares: Floats) -> Floats:
        """Row weights that sum to 1, and give each class this share."""
        totals = np.bincount(self.labels, self.shares)
        weights = self.shares * class_shares[self.labels] / totals[self.labels]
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
        # Unless this job has trained the backbone, an advantage is likelier to be luck.
        luck = (1 if self.context.saw_train_rows else 4) * (train_variance + rest_variance)
        squared_bias = max(max(on_train - on_rest, 0) ** 2 - luck, 0)

        population, train = self.population, self.rows[is_train]
        sizes, weights = population.grouping.constrained, weights_among(population, train)
        counts = effective_rows(*(group_totals(population, train, weights**k) for k in (1, 2)))
        smallest = counts.min(axis=0, where=sizes.rows >= sizes.minimum, initial=len(self.rows))
        variance = _TYPICAL_VARIANCE / smallest.clip(min=1)
        by_label = variance / (variance + squared_bias)
        return replace(self, trust=np.where(is_train, by_label[self.labels], 1.0))


def _mean_and_variance(values: Floats, weights: Floats) -> tuple[float, float]:
    shares = weights / weights.sum()
    mean = float(shares @ values)
    return mean, float(shares**2 @ (values - mean) ** 2)
