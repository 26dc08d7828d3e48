"""Assigns rows to parts at random, stratified or by hash.

Rows that are not independent, such as one person's or copies, form a cluster, which is never split.
"""

from collections.abc import Sequence

import numpy as np

from fairhead.common.arrays import Floats, Ints
from fairhead.common.population import UNKNOWN
from fairhead.data.hashing import Hashes, by_first_row, mix


def draw_stratified(strata: Ints, clusters: Ints | None, shares: Floats, seed: int) -> Ints:
    """`shares` is [stratum, part]. Without clusters, each share is met to within one row."""
    if clusters is None:
        return _draw(strata, None, shares, seed)
    # A cluster of mixed rows is drawn with its rarest stratum, whose shares vary the most.
    by_rarity = np.argsort(np.bincount(strata), kind="stable")
    rarest = np.full(clusters.max() + 1, len(by_rarity))
    np.minimum.at(rarest, clusters, np.argsort(by_rarity)[strata])
    sizes = np.bincount(clusters).astype(np.float64)
    return _draw(by_rarity[rarest], sizes, shares, seed)[clusters]


def draw_hashed(hashes: Hashes, clusters: Ints | None, shares: Floats, seed: int) -> Ints:
    if clusters is not None:
        lowest = np.full(clusters.max() + 1, np.iinfo(np.uint64).max, dtype=np.uint64)
        np.minimum.at(lowest, clusters, hashes)
        hashes = lowest[clusters]
    salted = mix(hashes ^ mix(np.array([seed], dtype=np.uint64)))
    return _parts_at((salted >> np.uint64(11)) / 2**53, shares)


def _draw(strata: Ints, sizes: Floats | None, shares: Floats, seed: int) -> Ints:
    """Shuffles each stratum's rows or clusters, and cuts their running total at the shares."""
    random = np.random.default_rng(seed)
    shuffled = random.permutation(len(strata))
    # NumPy sorts 16-bit keys in linear time.
    narrow = strata.astype(np.min_scalar_type(len(shares)))
    order = shuffled[np.argsort(narrow[shuffled], kind="stable")]
    counts = np.bincount(strata)
    parts = np.empty(len(strata), dtype=np.int8)
    for stratum, units in enumerate(np.split(order, counts.cumsum()[:-1])):
        if len(units):
            lengths = np.ones(len(units)) if sizes is None else sizes[units]
            ends = lengths.cumsum()
            # A random offset, or every stratum of one row would land in the same part.
            places = (ends - lengths * (1 - random.random())) / ends[-1]
            parts[units] = _parts_at(places, shares[stratum])
    return parts


def _parts_at(places: Floats, shares: Floats) -> Ints:
    drawn = np.flatnonzero(shares)
    edges = shares[drawn].cumsum()[:-1] / shares.sum()
    return drawn[np.searchsorted(edges, places, side="right")]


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
