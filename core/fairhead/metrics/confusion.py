"""Confusion counts by group, and the rates that are read off them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np

from fairhead.common.arrays import Floats, Ints, Mask
from fairhead.common.population import UNKNOWN, CellSizes, Grouping, Population
from fairhead.metrics.intervals.margins import divide, exact
from fairhead.notions import Notion
from fairhead.notions.rates import Rate

_LEAST_VARIETY = 0.05
"""At the balanced threshold, a model with at most this share of other decisions is constant."""

Counts = Ints | Floats


def labels_of(population: Population, rows: Ints) -> Ints:
    labels = population.labels[rows].astype(np.intp)
    if (labels == UNKNOWN).any():
        raise ValueError("rows without a label cannot be scored")
    return labels


def families_of(grouping: Grouping) -> Mask:
    """[family, group], with the unknown group after the last and in no family."""
    return np.pad(grouping.families, ((0, 0), (0, 1)))


def predict(logits: Floats) -> Ints:
    if logits.shape[-1] == 2:  # argmax is slow along so short an axis
        return (logits[..., 1] > logits[..., 0]).astype(np.intp)
    return np.asarray(logits.argmax(axis=-1))


def count(
    groups: Ints,
    labels: Ints,
    predictions: Ints,
    group_count: int,
    class_count: int,
    weights: Floats | None = None,
) -> Counts:
    """Counts the rows, or sums their weights, by [group, label, prediction]."""
    cells = (groups * class_count + labels) * class_count + predictions
    counts = np.bincount(cells, weights, group_count * class_count**2)
    return counts.reshape(group_count, class_count, class_count)


def balanced_accuracy(confusion: Counts) -> float:
    """The mean recall of the labels that occur, or NaN unless at least two do."""
    rows = confusion.sum(axis=1)
    occurs = rows > 0
    if occurs.sum() < 2:
        return np.nan
    return float((confusion.diagonal()[occurs] / rows[occurs]).mean())


def savings(confusion: Counts, error_costs: Floats) -> float:
    """The share of cost saved against the cheaper of the two decisions for everyone."""
    errors, rows = np.fliplr(confusion).diagonal(), confusion.sum(axis=1)
    return float(1 - divide(errors @ error_costs, (rows * error_costs).min()))


def constant_prediction(
    confusion: Counts, evenness: float, decisions: Counts | None = None
) -> int | None:
    """The class that is predicted for nearly every row, or None if there is no such class.

    Each label has equal weight, because otherwise any good model of a rare outcome would look
    constant. If some rows have no label, `decisions` counts the predictions of all rows.
    """
    rows = confusion.sum(axis=1)
    occurs = rows > 0
    if occurs.sum() < 2:
        return None
    shares = (confusion[occurs] / rows[occurs, None]).mean(axis=0)
    if decisions is not None:
        shares = (shares * rows.sum() + decisions - confusion.sum(axis=0)) / decisions.sum()
    is_constant = exact(1 - shares.max()) <= _LEAST_VARIETY * evenness
    return int(shares.argmax()) if is_constant else None


@dataclass(frozen=True, eq=False)
class RateSet:
    """Several rates, stacked so that all are computed at once."""

    rates: tuple[Rate, ...]
    given: Mask
    """[rate, label]"""
    hit_cells: Ints
    """The cells that each rate counts, as indices into a flattened confusion matrix."""
    starts: Ints
    """Where each rate begins in `hit_cells`."""

    @classmethod
    def of(cls, rates: Sequence[Rate]) -> Self:
        hits = [np.flatnonzero(rate.hits) for rate in rates]
        starts = np.cumsum([0, *map(len, hits[:-1])])
        given = np.stack([rate.given for rate in rates])
        return cls(tuple(rates), given, np.concatenate(hits), starts)

    @property
    def need_label(self) -> bool:
        return any(rate.needs_label for rate in self.rates)

    def rows(self, counts: Counts) -> Floats:
        """The rows that each rate rests on: [rate, group]."""
        return np.asarray(self.given @ counts.sum(axis=2, dtype=np.float64).T)

    def values(self, counts: Counts) -> Floats:
        """[rate, group], NaN where there are no rows."""
        cells = counts.reshape(len(counts), -1)[:, self.hit_cells]
        return divide(np.add.reduceat(cells, self.starts, axis=1).T, self.rows(counts))

    def qualifying(self, sizes: CellSizes) -> Mask:
        """Which groups are large enough to compare, as [rate, group]. The unknown one never is."""
        qualifying = np.zeros((len(self.rates), len(sizes.rows) + 1), dtype=bool)
        qualifying[:, :-1] = [rate.qualifying(sizes) for rate in self.rates]
        return qualifying


@lru_cache(maxsize=32)
def rates_of(notion: Notion, class_count: int, positive: int | None) -> RateSet | None:
    """None if the notion needs a class that the job does not name."""
    rates = notion.rates(class_count, positive)
    return RateSet.of(rates) if rates else None
