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
            "No group has enough training rows of one label to draw a balanced sample.",
            field="fairness.min_cell_rows",
            hint="Lower it, or add rows whose group is known.",
        )
    return capped_sample(population, rows, int(sizes.min()), seed)


def capped_sample(population: Population, rows: Ints, most: int, seed: int) -> Ints:
    """At most `most` of the rows from each cell. Rows of no known group form cells too."""
    return rows[_rank_in_cell(population, rows, seed) < most]


def deal_folds(population: Population, rows: Ints, count: int, seed: int) -> Ints:
    """A fold for each of the rows. Cells are spread evenly, and a cluster stays in one fold."""
    folds = (_rank_in_cell(population, rows, seed) + cell_codes(population, rows)) % count
    if population.clusters is None:
        return folds
    _, first, cluster = np.unique(population.clusters[rows], return_index=True, return_inverse=True)
    return folds[first][cluster]


def class_weights(population: Population, rows: Ints, target_shares: Floats) -> Floats:
    """Weights under which the classes count among these rows as much as the target shares."""
    counts = np.bincount(population.labels[rows], minlength=len(target_shares))
    return np.divide(target_shares * len(rows), counts, out=np.zeros(len(counts)), where=counts > 0)


def cell_codes(population: Population, rows: Ints) -> Ints:
    """Each row's cell. Those of the unknown group come first."""
    groups = population.grouping.codes[rows].astype(np.int64) - UNKNOWN
    return groups * len(population.classes) + population.labels[rows]


def _rank_in_cell(population: Population, rows: Ints, seed: int) -> Ints:
    cells = cell_codes(population, rows)
    order = np.lexsort((np.random.default_rng(seed).random(len(rows)), cells))
    ranks = np.empty(len(rows), dtype=np.int64)
    ranks[order] = np.arange(len(rows)) - np.searchsorted(cells[order], cells[order])
    return ranks
