"""Each group's AUCs against its background (Borkan et al., 2019).

The background is every row that is known to be outside the group. BPSN ranks its positives against
the group's negatives, and BNSP ranks the group's positives against its negatives.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from fairhead.common.arrays import Mask
from fairhead.metrics.evaluation import Evaluation
from fairhead.metrics.figures import GroupFigure, Intervals
from fairhead.metrics.intervals.measure import Undefined
from fairhead.metrics.tabulation import area_under_curve

NAMES = ("bpsn_auc", "bnsp_auc")
_LACKS_LABEL = Undefined("The group, or the rows outside it, lack the label value that it takes.")

Figures = dict[str, Intervals | Undefined]


def background_aucs(sides: Sequence[Evaluation]) -> list[Figures]:
    """Each side's figures by one grouping, and then the change from each later side to the first.

    They are empty if there are more than two classes.
    """
    first, count = sides[0], 2 * len(sides) - 1
    if len(first.population.classes) > 2:
        return [{}] * count
    if "auc" in first.withheld or not first.labelled.overall.outputs.rankings:
        return [dict.fromkeys(NAMES, first.withheld.get("auc", _LACKS_LABEL))] * count
    by_name = [_measure(sides, name) for name in NAMES]
    return [dict(zip(NAMES, each, strict=True)) for each in zip(*by_name, strict=True)]


def _measure(sides: Sequence[Evaluation], name: str) -> list[Intervals]:
    """Each figure rests on a large part of all rows, so the groups are taken one at a time."""
    first = sides[0]
    sample = first.labelled.overall.sample
    ends = np.full((2 * len(sides) - 1, 3, 1, len(first.grouping.keys) + 1), np.nan)
    own_label = (sample.labels == first.population.positive) == (name == "bnsp_auc")
    for group, inside, outside in _backgrounds(first):
        own, others = inside & own_label, outside & ~own_label
        if not (own.any() and others.any()):
            continue
        chosen = own | others
        entries = np.zeros(np.count_nonzero(chosen), dtype=np.intp)
        links = sample.units.among(chosen).links((1, 1), entries, slice(None))
        rankings = (side.labelled.overall.outputs.rankings[1].among(chosen) for side in sides)
        tables = (area_under_curve(links, each, sample.labels[chosen] == 1) for each in rankings)
        figures = [GroupFigure(table, _LACKS_LABEL) for table in tables]
        found = [each.intervals() for each in figures]
        found += [figures[0].change_from(each) for each in figures[1:]]
        ends[:, :, 0, group] = [[e.value.item(), e.low.item(), e.high.item()] for e in found]
    return [Intervals(value, low, high, _LACKS_LABEL) for value, low, high in ends]


def _backgrounds(evaluation: Evaluation) -> Iterator[tuple[int, Mask, Mask]]:
    """Each group, with the labelled rows inside it and those that are known to be outside it."""
    sample, groups = (
        evaluation.labelled.by_group.sample,
        np.arange(len(evaluation.grouping.keys) + 1),
    )
    for family in evaluation.grouping.families:
        known = sample.in_any(np.append(family, False))
        for group in np.flatnonzero(family).tolist():
            inside = sample.in_any(groups == group)
            yield group, inside, known & ~inside
