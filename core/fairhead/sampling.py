"""Seeded samples of a population's rows."""

import numpy as np

from fairhead.arrays import Floats, Ints
from fairhead.errors import InputError
from fairhead.population import UNKNOWN, Population, count_cells


def balanced_sample(population: Population, rows: Ints, seed: int) -> Ints:
    """As many rows from each cell as the smallest constrained cell has.

    Smaller cells give what they have, and rows of no known group give nothing.
    """
    grouping, class_count = population.grouping, len(population.classes)
    rows = rows[grouping.codes[rows] != UNKNOWN]
    counts = count_cells(
        grouping.codes[rows], population.labels[rows], len(grouping.keys), class_count
    )
    sizes = counts[(grouping.constrained.rows >= grouping.constrained.minimum) & (counts > 0)]
    if not sizes.size:
        raise InputError(
            "too_few_rows",
            "A balanced sample cannot be drawn: the groups that are large enough have no rows "
            "in the train part, or none in the validation part.",
            field="split",
            hint="Put rows whose group is known in both, or use the method 'auto'.",
        )
    return capped_sample(population, rows, int(sizes.min()), seed)


def capped_sample(population: Population, rows: Ints, most: int, seed: int) -> Ints:
    """At most `most` of the rows from each cell. Rows of no known group form cells too."""
    return rows[_rank_in_cell(population, rows, seed) < most]


def deal_folds(population: Population, rows: Ints, count: int, seed: int) -> Ints:
    """A fold for each of the rows. Cells are spread evenly, and a cluster stays in one fold."""
    units = np.arange(len(rows)) if population.clusters is None else population.clusters[rows]
    _, first, unit = np.unique(units, return_index=True, return_inverse=True)
    folds = np.empty(len(first), dtype=np.int64)
    folds[_shuffled_by_cell(population, rows[first], seed)] = np.arange(len(first)) % count
    return folds[unit]


def class_weights(population: Population, rows: Ints, target_shares: Floats) -> Floats:
    """Weights under which the classes count among these rows as much as the target shares."""
    counts = np.bincount(population.labels[rows], minlength=len(target_shares))
    return np.divide(target_shares * len(rows), counts, out=np.zeros(len(counts)), where=counts > 0)


def cell_codes(population: Population, rows: Ints) -> Ints:
    """Each row's cell. Those of the unknown group come first."""
    groups = population.grouping.codes[rows].astype(np.int64) - UNKNOWN
    return groups * len(population.classes) + population.labels[rows]


def _shuffled_by_cell(population: Population, rows: Ints, seed: int) -> Ints:
    """Indices into `rows`: one cell after another, each in random order."""
    return np.lexsort((np.random.default_rng(seed).random(len(rows)), cell_codes(population, rows)))


def _rank_in_cell(population: Population, rows: Ints, seed: int) -> Ints:
    cells, order = cell_codes(population, rows), _shuffled_by_cell(population, rows, seed)
    ranks = np.empty(len(rows), dtype=np.int64)
    ranks[order] = np.arange(len(rows)) - np.searchsorted(cells[order], cells[order])
    return ranks
