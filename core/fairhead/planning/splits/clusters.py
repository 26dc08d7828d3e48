"""Joins rows that are not independent, such as one person's or copies, into clusters."""

from collections.abc import Sequence

import numpy as np

from fairhead.common.arrays import Ints
from fairhead.common.population import UNKNOWN
from fairhead.data.hashing import by_first_row


def link(ties: Sequence[Ints]) -> Ints | None:
    """Joins rows that share a code in any of `ties`, or gives None if no two do.

    Clusters are numbered by their first row, so the result does not depend on the codes' values.
    """
    if not ties:
        return None
    codes = [by_first_row(_apart(tie)) for tie in ties]
    clusters = codes[0] if len(codes) == 1 else by_first_row(_components(codes))
    return clusters if clusters.max(initial=-1) + 1 < len(clusters) else None


def _apart(tie: Ints) -> Ints:
    """Gives each row without a code one of its own."""
    return np.where(tie == UNKNOWN, -1 - np.arange(len(tie)), tie)


def _components(ties: Sequence[Ints]) -> Ints:
    # Imported here because it takes a quarter of a second, and few jobs have two kinds of tie.
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    count = len(ties[0])
    firsts = np.concatenate([np.unique(tie, return_index=True)[1][tie] for tie in ties])
    edges = (np.tile(np.arange(count), len(ties)), firsts)
    graph = coo_array((np.ones(len(firsts)), edges), shape=(count, count))
    return np.asarray(connected_components(graph, directed=False)[1])
