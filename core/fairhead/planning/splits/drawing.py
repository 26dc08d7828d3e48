"""Assigns rows to parts at random, stratified or by hash. A cluster is never split."""

import numpy as np

from fairhead.common.arrays import Floats, Ints
from fairhead.data.hashing import Hashes, mix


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
