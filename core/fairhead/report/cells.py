"""Which cells of group and label are too small to count."""

import numpy as np

from fairhead.arrays import Mask
from fairhead.metrics.confusion import rates_of
from fairhead.notions import Notion
from fairhead.population import Grouping, Population
from fairhead.report.wording import group_name


def small_cells(grouping: Grouping) -> Mask:
    """[group, label]: left out of every figure that is taken within a label."""
    return grouping.judged.rows < grouping.judged.minimum


def left_out_of(notion: Notion, population: Population) -> list[str]:
    """The names of the cells, or whole groups, that the notion's metric passes over."""
    grouping = population.grouping
    rates = rates_of(notion, len(population.classes), population.positive)
    if rates is None:
        return []
    names: dict[str, None] = {}
    occurs = grouping.judged.rows.sum(axis=1) > 0
    for given, qualifying in zip(rates.given, rates.qualifying(grouping.judged), strict=True):
        labels = " or ".join(str(population.classes[k]) for k in np.flatnonzero(given))
        suffix = "" if given.all() else f" with label {labels}"
        for group in np.flatnonzero(occurs & ~qualifying[:-1]):
            names[group_name(grouping, int(group)) + suffix] = None
    return list(names)
