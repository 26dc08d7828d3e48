"""Counts the cells of group and label, and decides how many rows one needs to be compared."""

from collections.abc import Sequence

import numpy as np

from fairhead.common.arrays import Floats, Mask
from fairhead.common.errors import InputError, Notice
from fairhead.common.population import UNKNOWN, CellSizes, Grouping, Groups, Part
from fairhead.metrics.wording import key_of
from fairhead.notions import NOTIONS
from fairhead.notions.rates import Rate, recall
from fairhead.planning.labels import Labels
from fairhead.planning.splits.parts import Parts
from fairhead.spec import AuditSpec, JobSpec, JudgedSpec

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

    families = groupings[0].families
    minimum = _lowered(estimated, families, every_rate)
    judged_minimum = min(minimum, _lowered(whole, families, every_rate))
    # A resolved spec holds `minimum`, which test labels have not touched. Posted again, it must
    # plan as the default did.
    automatic = spec.fairness.min_cell_rows in (None, minimum)
    if not automatic and spec.fairness.min_cell_rows is not None:
        minimum = judged_minimum = spec.fairness.min_cell_rows
    for notion, of_notion in rates.items():
        best = max(_runners_up(whole, families, of_notion))
        _check_comparable(notion, best, judged_minimum, automatic, "")
        if not isinstance(spec, JobSpec) or any(method.needs_groups for method in spec.methods):
            best = max(_runners_up(estimated, families, of_notion))
            _check_comparable(notion, best, minimum, automatic, " outside the test part")

    sized = []
    for groups, (in_all, in_training) in zip(groupings, counts, strict=True):
        sizeable, large = _sizeable(groups, counted), in_all.sum(axis=1) >= judged_minimum
        # An audit trains nothing, so its parity gap can cover the groups that its ratios cover.
        compared = large | sizeable if is_audit and automatic else large
        judged = CellSizes(in_all[:, :-1], judged_minimum, compared)
        constrained = CellSizes(in_training[:, :-1], minimum)
        sized.append(
            Grouping(
                groups.attributes,
                groups.keys,
                groups.codes,
                judged,
                constrained,
                sizeable,
                members=groups.members,
            )
        )
    warnings = _left_out(sized[0], whole, every_rate, labels)
    if automatic and judged_minimum < DEFAULT_MINIMUM:
        lowered = Notice(
            "min_cell_rows_lowered",
            f"Fewer than two groups{' of one comparison' if len(families) > 1 else ''} have "
            f"{DEFAULT_MINIMUM} rows"
            f"{' with each label' if spec.label else ''}, so cells of {judged_minimum} rows count. "
            "Gaps between cells this small are noisy.",
        )
        warnings.insert(0, lowered)
    return sized, warnings


def _count(
    groups: Groups, labels: Labels, parts: Parts, counted: Floats, stratified: bool
) -> tuple[Floats, Floats]:
    """Rows by group and label: true counts, and those for training. Unlabelled rows come last."""
    width, rows = len(labels.classes) + 1, np.arange(len(counted))
    codes = np.where((labels.codes == UNKNOWN) & (counted > 0), width - 1, labels.codes)
    whole = groups.totals(rows, codes, width)
    if stratified:
        return whole, groups.totals(rows, labels.codes, width)
    seen = np.flatnonzero(parts.codes != Part.TEST)
    return whole, groups.totals(seen, labels.codes[seen], width) / parts.outside_test


def _sizeable(groups: Groups, counted: Floats) -> Mask:
    """The groups with at least 2% of the rows, or of their weight."""
    sizeable = np.zeros(len(groups.keys), dtype=bool)
    places, codes = groups.pairs(np.arange(len(counted)))
    for amounts in (counted > 0, counted / counted.max()):
        totals = np.bincount(codes, amounts[places], len(groups.keys) + 1)[:-1]
        sizeable |= (totals / amounts.sum()).round(12) >= SIZEABLE_SHARE
    return sizeable


def _rows_under(rate: Rate, rows: Floats) -> Floats:
    return np.asarray(rows[:, np.append(rate.given, not rate.needs_label)].sum(axis=1))


def _runners_up(rows: Floats, families: Mask, rates: Sequence[Rate]) -> list[int]:
    """The rows behind each rate in each family's second largest group, as a gap needs two."""
    found = [np.sort(_rows_under(rate, rows)[family]) for rate in rates for family in families]
    return [int(sizes[-2]) if len(sizes) > 1 else 0 for sizes in found]


def _lowered(rows: Floats, families: Mask, rates: Sequence[Rate]) -> int:
    """The default minimum, lowered until two groups qualify for each rate where that can be."""
    reachable = [size for size in _runners_up(rows, families, rates) if size >= LOWEST_MINIMUM]
    return min([DEFAULT_MINIMUM, *reachable])


def _check_comparable(notion: str, best: int, minimum: int, automatic: bool, where: str) -> None:
    if best < minimum:
        hint = "Add rows, or use fewer and larger groups."
        if where:
            hint += " With one `gamma` and one `l2`, the method 'afr' needs no group there."
        raise InputError(
            "too_few_groups",
            f"Fewer than two groups have enough rows{where} to compare under {notion}: it takes "
            f"{LOWEST_MINIMUM if automatic else minimum:,}, and the second largest has {best:,}.",
            field="sensitive" if automatic else "fairness.min_cell_rows",
            hint=hint if automatic else "Lower `min_cell_rows`, or leave it out.",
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
            values = key_of(grouping, int(group)).items()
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
