"""Which cells of group and label are too small to count."""

from collections.abc import Iterable

import numpy as np

from fairhead.arrays import Mask
from fairhead.notions import Notion
from fairhead.population import Grouping, Population
from fairhead.report.wording import group_name


def small_cells(grouping: Grouping) -> Mask:
    """[group, label]: left out of every figure that is taken within a label."""
    return grouping.judged.rows < grouping.judged.minimum


def left_out_of(notions: Iterable[Notion], population: Population) -> list[str]:
    """The names of the cells, or whole groups, that the notions' metrics pass over."""
    grouping, classes = population.grouping, population.classes
    rates = [rate for notion in notions for rate in notion.rates(len(classes), population.positive)]
    occurs = np.isin(np.arange(len(grouping.keys)), grouping.codes[population.counted_rows])
    names = []
    for rate in {rate.given.tobytes(): rate for rate in rates}.values():
        labels = " or ".join(str(classes[label]) for label in np.flatnonzero(rate.given))
        suffix = "" if rate.given.all() else f" with label {labels}"
        groups = np.flatnonzero(occurs & ~rate.qualifying(grouping.judged))
        names += [group_name(grouping, int(group)) + suffix for group in groups]
    return names
