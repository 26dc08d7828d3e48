"""Chooses the unlabelled rows that count in a training job's selection rates."""

import numpy as np

from fairhead.arrays import Ints, Mask
from fairhead.planning.clusters import link
from fairhead.planning.drawing import draw_stratified
from fairhead.planning.layout import Layout
from fairhead.planning.parts import Parts
from fairhead.population import UNKNOWN, Part


def unlabelled_test_rows(
    unlabelled: Mask, layout: Layout, parts: Parts, groups: Ints, seed: int
) -> Ints:
    """Those that the user put in the test part, and a random share of those without a part.

    The share is that of the labelled rows. Together they are then a fair sample of everyone, which
    the test rows with all the unlabelled ones would not be.
    """
    chosen = unlabelled & (layout.given == Part.TEST)
    without_part = UNKNOWN if layout.split.column else Part.TRAIN
    drawn = unlabelled & (layout.given == without_part)
    if not (drawn.any() and (layout.draws_test or layout.split.column)):
        return np.flatnonzero(chosen)
    labelled, tested = parts.codes < Part.UNLABELLED, parts.codes == Part.TEST
    if parts.clusters is not None:
        # A row goes where the labelled rows of its cluster went.
        follows = drawn & np.isin(parts.clusters, parts.clusters[labelled])
        chosen |= follows & ~np.isin(parts.clusters, parts.clusters[labelled & ~tested])
        drawn &= ~follows
    # Where few rows have a group, more of those are held out.
    for kind in (groups == UNKNOWN, groups != UNKNOWN):
        if len(pool := np.flatnonzero(drawn & kind)):
            peers = labelled & kind
            share = tested[peers if peers.any() else labelled].mean()
            strata = groups[pool] + 1
            shares = np.tile([1 - share, 0, share], (strata.max() + 1, 1))
            clusters = None if parts.clusters is None else link([parts.clusters[pool]])
            chosen[pool] = draw_stratified(strata, clusters, shares, seed) == Part.TEST
    return np.flatnonzero(chosen)
