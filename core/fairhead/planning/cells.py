"""Counts the cells of group and label, and decides how many rows one needs to be compared."""

from collections.abc import Sequence

import numpy as np

from fairhead.arrays import Floats
from fairhead.errors import InputError
from fairhead.notices import Notice
from fairhead.notions import NOTIONS
from fairhead.notions.rates import Rate, recall
from fairhead.planning.groups import Groups
from fairhead.planning.labels import Labels
from fairhead.planning.parts import Parts
from fairhead.population import CellSizes, Grouping, Part, count_cells
from fairhead.spec import JudgedSpec

DEFAULT_MINIMUM = 150
LOWEST_MINIMUM = 10


def size_groups(
    spec: JudgedSpec, groupings: Sequence[Groups], labels: Labels, parts: Parts, *, stratified: bool
) -> tuple[list[Grouping], list[Notice]]:
    """The first of `groupings` is the constrained one, and sets the minimum for all."""
    class_count = len(labels.classes)
    rates = {name: NOTIONS[name].rates(class_count, labels.positive) for name in spec.notions}
    # Every report has every metric, so whatever the notion, single cells are compared too.
    every_rate = [recall(label, class_count) for label in range(class_count)]
    every_rate += [
        rate for of_notion in rates.values() for rate in of_notion if rate.given.sum() > 1
    ]
    counts = [_count(groups, labels, parts, stratified) for groups in groupings]
    whole, estimated = counts[0]

    minimum = _lowered(estimated, every_rate)
    judged_minimum = min(minimum, _lowered(whole, every_rate))
    # A resolved spec holds `minimum`, which test labels have not touched. Posted again, it must
    # plan as the default did.
    automatic = spec.fairness.min_cell_rows in (None, minimum)
    if not automatic and spec.fairness.min_cell_rows is not None:
        minimum = judged_minimum = spec.fairness.min_cell_rows

    sized = [
        Grouping(g.attributes, g.keys, g.codes, CellSizes(a, judged_minimum), CellSizes(b, minimum))
        for g, (a, b) in zip(groupings, counts, strict=True)
    ]
    for notion, of_notion in rates.items():
        _check_comparable(notion, of_notion, sized[0], automatic)
    warnings = _left_out(sized[0], every_rate, labels)
    if automatic and judged_minimum < DEFAULT_MINIMUM:
        lowered = Notice(
            "min_cell_rows_lowered",
            f"Fewer than two groups have {DEFAULT_MINIMUM} rows with each label, so "
            f"cells of {judged_minimum} rows count. Gaps between cells this small are noisy.",
        )
        warnings.insert(0, lowered)
    return sized, warnings


def _count(groups: Groups, labels: Labels, parts: Parts, stratified: bool) -> tuple[Floats, Floats]:
    shape = (len(groups.keys), len(labels.classes))
    whole = count_cells(groups.codes, labels.codes, *shape).astype(np.float64)
    if stratified:
        return whole, whole
    seen = parts.codes != Part.TEST
    return whole, count_cells(groups.codes[seen], labels.codes[seen], *shape) / parts.outside_test


def _runner_up(rows: Floats, rate: Rate) -> int:
    """The highest minimum at which two groups qualify."""
    sizes = np.sort(rows[:, rate.given].sum(axis=1))
    return int(sizes[-2]) if len(sizes) > 1 else 0


def _lowered(rows: Floats, rates: Sequence[Rate]) -> int:
    """A rate that two groups lack the rows for even at the lowest minimum lowers nothing."""
    reachable = [size for rate in rates if (size := _runner_up(rows, rate)) >= LOWEST_MINIMUM]
    return min([DEFAULT_MINIMUM, *reachable])


def _check_comparable(notion: str, rates: list[Rate], grouping: Grouping, automatic: bool) -> None:
    for sizes, where in ((grouping.judged, ""), (grouping.constrained, " outside the test part")):
        best = max(_runner_up(sizes.rows, rate) for rate in rates)
        if best < sizes.minimum:
            needed = LOWEST_MINIMUM if automatic else sizes.minimum
            raise InputError(
                "too_few_groups",
                f"Fewer than two groups have enough rows{where} to compare under {notion}: it "
                f"takes {needed:,}, and the second largest has {best:,}.",
                field="sensitive" if automatic else "fairness.min_cell_rows",
                hint="Add rows, or use fewer and larger groups."
                if automatic
                else "Lower `min_cell_rows`, or leave it out.",
            )


def _left_out(grouping: Grouping, rates: Sequence[Rate], labels: Labels) -> list[Notice]:
    sizes = grouping.judged
    small: dict[str, None] = {}
    for rate in rates:
        given = np.flatnonzero(rate.given)
        label = f" with label {labels.classes[given[0]]!r}" if len(given) == 1 else ""
        for group in np.flatnonzero(~rate.qualifying(sizes)):
            rows = sizes.rows[group, given].sum()
            values = zip(grouping.attributes, grouping.keys[group], strict=True)
            name = ", ".join(f"{attribute} {value!r}" for attribute, value in values)
            small[f"{name}{label} ({rows:,.0f} rows)"] = None
    if not small:
        return []
    more = f"; and {len(small) - 8:,} more" if len(small) > 8 else ""
    return [
        Notice(
            "small_cells",
            f"Cells with fewer than {sizes.minimum:,} rows are left out of constraints and "
            f"headline gaps: {'; '.join(list(small)[:8])}{more}.",
        )
    ]
