"""Sample weights, and seeded samples of a population's rows."""

import numpy as np

from fairhead.common.arrays import Floats, Ints
from fairhead.common.errors import InputError
from fairhead.common.population import UNKNOWN, Population

_RAKINGS = 10


def given_weights(population: Population, rows: Ints) -> Floats:
    """The dataset's weights for these rows, or ones. A labelled row's weight is positive."""
    return np.ones(len(rows)) if population.weights is None else population.weights[rows]


def weights_among(population: Population, rows: Ints) -> Floats:
    """These rows' weights, scaled to a mean of 1 without regard to any other row."""
    return relative(given_weights(population, rows))


def relative(weights: Floats) -> Floats:
    """Scaled to a mean of 1. Equal weights become exactly 1."""
    if not len(weights):
        return weights
    weights = weights / weights.max()
    return np.asarray(weights / weights.mean())


def effective_rows(totals: Floats, squares: Floats) -> Floats:
    """Kish's effective sample size, from the sums of the weights and of their squares."""
    return np.asarray(totals * totals / np.where(squares > 0, squares, 1))


def balanced_sample(population: Population, rows: Ints, seed: int) -> Ints:
    """Draws as many rows from each cell as the smallest constrained cell has.

    A smaller cell contributes all its rows. Rows of unknown group are left out. Where groups share
    rows, a cell also holds those that were drawn for another.
    """
    grouping, class_count = population.grouping, len(population.classes)
    rows = rows[grouping.codes[rows] != UNKNOWN]
    counts = group_totals(population, rows)
    sizes = counts[(grouping.constrained.rows >= grouping.constrained.minimum) & (counts > 0)]
    if not sizes.size:
        raise InputError(
            "too_few_rows",
            "A balanced sample cannot be drawn: the groups that are large enough have no rows "
            "in the train part, or none in the validation part.",
            field="split",
            hint="Put rows whose group is known in both, or use the method 'auto'.",
        )
    places, groups = grouping.pairs(rows)
    cells = groups * class_count + population.labels[rows][places]
    ranks = _ranks(cells, _draws(rows, seed)[places])
    return np.asarray(rows[np.unique(places[ranks < sizes.min()])])


def capped_sample(population: Population, rows: Ints, most: int, seed: int) -> Ints:
    """At most `most` of the rows from each atom and label. Unknown groups count as an atom."""
    return rows[_ranks(cell_codes(population, rows), _draws(rows, seed)) < most]


def deal_folds(population: Population, rows: Ints, count: int, seed: int) -> Ints:
    """A fold for each of the rows. Cells are spread evenly, and a cluster stays in one fold."""
    units = np.arange(len(rows)) if population.clusters is None else population.clusters[rows]
    _, first, unit = np.unique(units, return_index=True, return_inverse=True)
    folds = np.empty(len(first), dtype=np.int64)
    folds[_shuffled_by_cell(population, rows[first], seed)] = np.arange(len(first)) % count
    return folds[unit]


def training_weights(population: Population, rows: Ints, *, balanced: bool = False) -> Floats:
    """A weight for every row of the population, with a mean of 1 over `rows` and 0 elsewhere.

    With `balanced`, the mean is 1 in every cell, so that the weights do not undo the balance.
    """
    weights = np.zeros(len(population.labels))
    weights[rows] = weights_among(population, rows)
    if balanced:
        cells = cell_codes(population, rows)
        weights[rows] /= np.bincount(cells, weights[rows])[cells] / np.bincount(cells)[cells]
        if population.grouping.members is not None:
            weights[rows] = _raked(population, rows, weights[rows])
    return weights


def _raked(population: Population, rows: Ints, weights: Floats) -> Floats:
    """Rescales the weights until the constrained cells of each group weigh the same.

    No sample can balance groups that share rows, since a row drawn for one counts in the others.
    """
    sizes, labels = population.grouping.constrained, population.labels[rows]
    members = population.grouping.membership(rows)
    for _ in range(_RAKINGS):
        for inside, large in zip(members.T, sizes.rows >= sizes.minimum, strict=True):
            totals = np.bincount(labels[inside], weights[inside], len(large))
            if (kept := large & (totals > 0)).any():
                factors = totals[kept].mean() / np.where(kept, totals, totals[kept].mean())
                weights[inside] *= factors[labels[inside]]
    return relative(weights)


def mean_weights(population: Population, rows: Ints) -> Floats:
    """[group, label]: the mean weight of these rows in each cell, or 1 if it has none."""
    counts = group_totals(population, rows)
    totals = group_totals(population, rows, weights_among(population, rows))
    return np.divide(totals, counts, out=np.ones_like(totals), where=counts > 0)


def group_totals(population: Population, rows: Ints, values: Floats | None = None) -> Floats:
    """[group, label]: the sums of the rows' values, or counts. A row counts in all its groups."""
    labels, class_count = population.labels[rows], len(population.classes)
    return population.grouping.totals(rows, labels, class_count, values)


def cell_totals(population: Population, rows: Ints, values: Floats | None = None) -> Floats:
    """[1 + atom, label]: the sums of the rows' values, or counts. The unknown group is first."""
    shape = (1 + population.grouping.atom_count, len(population.classes))
    totals = np.bincount(cell_codes(population, rows), values, shape[0] * shape[1])
    return totals.astype(np.float64).reshape(shape)


def cell_codes(population: Population, rows: Ints) -> Ints:
    """Each row's atom and label, as one code. Those of the unknown group come first."""
    groups = population.grouping.codes[rows].astype(np.int64) - UNKNOWN
    return groups * len(population.classes) + population.labels[rows]


def _shuffled_by_cell(population: Population, rows: Ints, seed: int) -> Ints:
    """Indices into `rows`: one cell after another, each in random order."""
    return np.lexsort((_draws(rows, seed), cell_codes(population, rows)))


def _draws(rows: Ints, seed: int) -> Floats:
    return np.random.default_rng(seed).random(len(rows))


def _ranks(cells: Ints, draws: Floats) -> Ints:
    """The rank of each draw among those of its cell."""
    order = np.lexsort((draws, cells))
    ranks = np.empty(len(cells), dtype=np.int64)
    ranks[order] = np.arange(len(cells)) - np.searchsorted(cells[order], cells[order])
    return ranks
