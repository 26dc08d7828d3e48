"""Counts the cells of group and label, and decides how many rows one needs to be compared."""

from collections.abc import Sequence

import numpy as np

from fairhead.common.arrays import Floats, Mask
from fairhead.common.errors import InputError, Notice
from fairhead.common.population import UNKNOWN, CellSizes, Grouping, Part, count_cells
from fairhead.notions import NOTIONS
from fairhead.notions.rates import Rate, recall
from fairhead.planning.groups import Groups
from fairhead.planning.labels import Labels
from fairhead.planning.splits.parts import Parts
from fairhead.spec import AuditSpec, JudgedSpec

DEFAULT_MINIMUM = 150
LOWEST_MINIMUM = 10
SIZEABLE_SHARE = 0.02


def size_groups(
    spec: JudgedSpec,
    groupings: Sequence[Groups],
    labels: Labels,
    parts: Parts,
    counted: Floats,
    *,
    stratified: bool,
) -> tuple[list[Grouping], list[Notice]]:
    """Counts each grouping's cells, and sets the fewest rows that a rate needs to be compared.

    The first grouping is the constrained one, and decides that minimum for all. `counted` is each
    row's weight in the figures that need no label, or 0 if the row is in none.
    """
    class_count, is_audit = len(labels.classes), isinstance(spec, AuditSpec)
    rates = {name: NOTIONS[name].rates(class_count, labels.positive) for name in spec.notions}
    # Every report has every metric, so whatever the notion, single cells are compared too.
    every_rate = [recall(label, class_count) for label in range(class_count) if spec.label]
    every_rate += [
        rate for of_notion in rates.values() for rate in of_notion if rate.given.sum() > 1
    ]
    counts = [_count(groups, labels, parts, counted, stratified) for groups in groupings]
    whole, estimated = counts[0]
    if is_audit:
        estimated = whole

    minimum = _lowered(estimated, every_rate)
    judged_minimum = min(minimum, _lowered(whole, every_rate))
    # A resolved spec holds `minimum`, which test labels have not touched. Posted again, it must
    # plan as the default did.
    automatic = spec.fairness.min_cell_rows in (None, minimum)
    if not automatic and spec.fairness.min_cell_rows is not None:
        minimum = judged_minimum = spec.fairness.min_cell_rows
    for notion, of_notion in rates.items():
        _check_comparable(notion, of_notion, whole, judged_minimum, automatic, "")
        _check_comparable(
            notion, of_notion, estimated, minimum, automatic, " outside the test part"
        )

    sized = []
    for groups, (in_all, in_training) in zip(groupings, counts, strict=True):
        sizeable, large = _sizeable(groups, counted), in_all.sum(axis=1) >= judged_minimum
        # An audit trains nothing, so its parity gap can cover the groups that its ratios cover.
        compared = large | sizeable if is_audit and automatic else large
        judged = CellSizes(in_all[:, :-1], judged_minimum, compared)
        constrained = CellSizes(in_training[:, :-1], minimum)
        sized.append(
            Grouping(groups.attributes, groups.keys, groups.codes, judged, constrained, sizeable)
        )
    warnings = _left_out(sized[0], whole, every_rate, labels)
    if automatic and judged_minimum < DEFAULT_MINIMUM:
        lowered = Notice(
            "min_cell_rows_lowered",
            f"Fewer than two groups have {DEFAULT_MINIMUM} rows"
            f"{' with each label' if spec.label else ''}, so cells of {judged_minimum} rows count. "
            "Gaps between cells this small are noisy.",
        )
        warnings.insert(0, lowered)
    return sized, warnings


def _count(
    groups: Groups, labels: Labels, parts: Parts, counted: Floats, stratified: bool
) -> tuple[Floats, Floats]:
    """Rows by group and label: true counts, and those for training. Unlabelled rows come last."""
    shape = (len(groups.keys), len(labels.classes) + 1)
    codes = np.where((labels.codes == UNKNOWN) & (counted > 0), shape[1] - 1, labels.codes)
    whole = count_cells(groups.codes, codes, *shape).astype(np.float64)
    if stratified:
        return whole, count_cells(groups.codes, labels.codes, *shape).astype(np.float64)
    seen = parts.codes != Part.TEST
    return whole, count_cells(groups.codes[seen], labels.codes[seen], *shape) / parts.outside_test


def _sizeable(groups: Groups, counted: Floats) -> Mask:
    """The groups with at least 2% of the rows, or of their weight."""
    sizeable = np.zeros(len(groups.keys), dtype=bool)
    for amounts in (counted > 0, counted / counted.max()):
        totals = np.bincount(groups.codes + 1, amounts, len(groups.keys) + 1)
        sizeable |= (totals[1:] / totals.sum()).round(12) >= SIZEABLE_SHARE
    return sizeable


def _rows_under(rate: Rate, rows: Floats) -> Floats:
    return np.asarray(rows[:, np.append(rate.given, not rate.needs_label)].sum(axis=1))


def _runner_up(rows: Floats, rate: Rate) -> int:
    """The rows behind this rate in the second largest group, as a gap needs two groups."""
    sizes = np.sort(_rows_under(rate, rows))
    return int(sizes[-2]) if len(sizes) > 1 else 0


def _lowered(rows: Floats, rates: Sequence[Rate]) -> int:
    """The default minimum, lowered until two groups qualify for each rate where that can be."""
    reachable = [size for rate in rates if (size := _runner_up(rows, rate)) >= LOWEST_MINIMUM]
    return min([DEFAULT_MINIMUM, *reachable])


def _check_comparable(
    notion: str, rates: list[Rate], rows: Floats, minimum: int, automatic: bool, where: str
) -> None:
    if (best := max(_runner_up(rows, rate) for rate in rates)) < minimum:
        raise InputError(
            "too_few_groups",
            f"Fewer than two groups have enough rows{where} to compare under {notion}: it takes "
            f"{LOWEST_MINIMUM if automatic else minimum:,}, and the second largest has {best:,}.",
            field="sensitive" if automatic else "fairness.min_cell_rows",
            hint="Add rows, or use fewer and larger groups."
            if automatic
            else "Lower `min_cell_rows`, or leave it out.",
        )


def _left_out(
    grouping: Grouping, rows: Floats, rates: Sequence[Rate], labels: Labels
) -> list[Notice]:
    sizes = grouping.judged
    small: dict[str, None] = {}
    for rate in rates:
        given = np.flatnonzero(rate.given)
        label = f" with label {labels.classes[given[0]]!r}" if len(given) == 1 else ""
        for group in np.flatnonzero(~rate.qualifying(sizes)):
            values = zip(grouping.attributes, grouping.keys[group], strict=True)
            name = ", ".join(f"{attribute} {value!r}" for attribute, value in values)
            small[f"{name}{label} ({_rows_under(rate, rows)[group]:,.0f} rows)"] = None
    if not small:
        return []
    more = f"; and {len(small) - 8:,} more" if len(small) > 8 else ""
    return [
        Notice(
            "small_cells",
            f"Cells with fewer than {sizes.minimum:,} rows are left out of the constraints and "
            f"gaps that compare them: {'; '.join(list(small)[:8])}{more}. Their rows still count "
            "in figures over a whole group, such as selection rates, unless that is listed too.",
        )
    ]
