"""Margins that hold far out in a tail, where an allowance for many looks puts the quantile.

There, Wilson's margin is too narrow for a rare outcome in few rows. Clopper and Pearson's is exact.
"""

from dataclasses import replace

import numpy as np
from scipy.special import betaincinv, ndtr

from fairhead.common.arrays import Floats
from fairhead.metrics.intervals.margins import Real, divide
from fairhead.metrics.intervals.measure import Measure


def clopper_pearson(share: Real, size: Real, z: float) -> Floats:
    share = 1 - share if z > 0 else share
    hits = share * size
    bound = betaincinv(hits, size - hits + 1, ndtr(-abs(z)))
    return np.asarray(share - np.where(hits > 0, bound, 0))


def with_exact_tails(measure: Measure) -> Measure:
    """Widens the margins of the shares that a measure is made of. Other measures stay the same."""
    if measure.limits != (0, 1):
        return measure
    if contrasts := measure.contrasts:
        table = contrasts.table
        wider = replace(table, reach=lambda z, _growth: _widened(table.value, table.margin(z), z))
        measure = replace(measure, contrasts=replace(contrasts, table=wider))
    if smooth := measure.smooth:
        estimate = replace(
            smooth, margin=lambda z: float(_widened(smooth.value, smooth.margin(z), z))
        )
        measure = replace(measure, smooth=estimate)
    return measure


def _widened(share: Real, margin: Real, z: float) -> Floats:
    # The margin holds all that is known of weights and clusters. Solving `wilson` for its size
    # gives the number of plain rows that they are worth.
    share, bound = np.clip(share, 0, 1), np.clip(share + np.sign(z) * margin, 0, 1)
    spread = abs(z) * np.sqrt(bound * (1 - bound))
    size = divide(np.ones_like(spread), (np.sqrt(spread**2 + 2 * margin) - spread) ** 2)
    return np.asarray(np.where(size > 0, np.fmax(margin, clopper_pearson(share, size, z)), margin))
