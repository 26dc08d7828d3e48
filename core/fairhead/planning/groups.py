"""Sorts rows into groups by their sensitive values."""

from collections.abc import Sequence
from contextlib import suppress
from functools import reduce
from itertools import pairwise

import numpy as np

from fairhead.common.arrays import Mask
from fairhead.common.errors import InputError, Notice
from fairhead.common.population import UNKNOWN, Groups
from fairhead.data.lists import read_lists
from fairhead.data.profile import MAX_NUMERIC_CODES, is_numeric
from fairhead.data.rows import Rows, edges_for
from fairhead.data.spellings import natural_order, near_duplicates
from fairhead.data.values import MARKERS, recode, show, show_some
from fairhead.planning.memberships import (
    NO_GROUP,
    from_flags,
    from_lists,
    intersect,
    present,
    side_by_side,
)
from fairhead.spec import JudgedSpec, SensitiveColumn

_SEPARATORS = "|;,"


def read_groups(spec: JudgedSpec, rows: Rows, open_rows: Mask) -> tuple[list[Groups], list[Notice]]:
    """The groups that are constrained, then each attribute alone, then intersections.

    The intersection of all attributes is left out if it is only reported and has too many groups.
    """
    alone, warnings, most = [], [], rows.limits.max_groups
    for index, attribute in enumerate(spec.attributes):
        field = f"sensitive.{index}"
        groups, notices = _read(attribute, rows, field, attribute.column in spec.categorical)
        groups = present(groups, open_rows)
        _check_variety(groups, attribute, field, most)
        alone.append(groups)
        warnings += [*notices, *_remarks(groups, attribute)]

    def crossed(parts: Sequence[Groups]) -> Groups:
        return reduce(lambda a, b: present(intersect(a, b, most), open_rows), parts)

    constrained = [g for g, a in zip(alone, spec.attributes, strict=True) if a.constrain]
    across = spec.fairness.across if len(constrained) > 1 else "intersection"
    if across == "intersection":
        joint = crossed(constrained)
        groupings = [joint, *(groups for groups in alone if groups is not joint)]
    else:
        both = [crossed(constrained)] if across == "both" else []
        groupings = [present(side_by_side(constrained + both, most), open_rows), *alone, *both]
    if len(constrained) < len(alone) or across == "each":
        with suppress(InputError):
            groupings.append(crossed(alone))
    return groupings, warnings


def _read(
    attribute: SensitiveColumn, rows: Rows, field: str, is_code: bool
) -> tuple[Groups, list[Notice]]:
    if (column := attribute.column) is None:
        return from_flags(attribute, rows, field)
    if attribute.bins:
        return _binned(attribute, column, attribute.bins, rows, field), []
    if lists := read_lists(rows, column, attribute.separator, field):
        if len(lists.items.keys) > rows.limits.max_groups:
            raise _too_many(column, len(lists.items.keys), rows.limits.max_groups, field)
        return from_lists(attribute, lists)
    groups = _named(column, rows, field, is_code)
    if attribute.empty == "none":
        codes = np.where(groups.codes == UNKNOWN, len(groups.keys), groups.codes)
        groups = Groups(groups.attributes, (*groups.keys, (NO_GROUP,)), codes)
    return groups, []


def _too_many(column: str, count: int, most: int, field: str, hint: str = "") -> InputError:
    return InputError(
        "too_many_groups",
        f"The sensitive column {column!r} has {count:,} different values.",
        field=field,
        hint=hint or f"Merge them into at most {most} groups (FAIRHEAD_MAX_GROUPS).",
    )


def _separator_hint(column: str, names: Sequence[str]) -> str:
    """Empty unless some values are other values joined by a separator."""
    known = set(names)
    for mark in _SEPARATORS:
        for name in names:
            if mark in name and known >= {part.strip() for part in name.split(mark)}:
                return (
                    f"If a cell such as {show(name)} lists several groups, write "
                    f'{{"column": "{column}", "separator": "{mark}"}}.'
                )
    return ""


def _named(column: str, rows: Rows, field: str, is_code: bool) -> Groups:
    found = rows.categories(column, field)
    quantity = is_numeric(rows.columns[column]) and not is_code
    most = rows.limits.max_groups
    names = found.names.to_pylist()
    if len(names) > (min(MAX_NUMERIC_CODES, most) if quantity else most):
        ranges = (
            f'Cut it into ranges with {{"column": "{column}", "bins": [...]}}, or list it '
            "under `categorical` if its values are codes."
        )
        hint = ranges if quantity else _separator_hint(column, names)
        raise _too_many(column, len(names), most, field, hint)
    order = natural_order(found.keys.to_pylist())
    keys = tuple((names[i],) for i in order)
    return Groups((column,), keys, recode(found.codes, np.argsort(order)))


def _binned(
    attribute: SensitiveColumn, column: str, edges: Sequence[float], rows: Rows, field: str
) -> Groups:
    try:
        values = rows.numbers(column)
    except InputError as error:
        raise InputError(
            "bins_need_numbers",
            error.message,
            field=f"{field}.bins",
            hint="Only numbers can be cut into bins. Leave `bins` out to group by value.",
        ) from error
    shown = [f"{edge:.15g}" for edge in edges]
    between = [f"{low} to <{high}" for low, high in pairwise(shown)]
    names = attribute.names or [f"<{shown[0]}", *between, f">={shown[-1]}"]
    distinct = list(dict.fromkeys(names))
    cuts = edges_for(rows, column, edges)
    bins = np.where(np.isnan(values), UNKNOWN, np.searchsorted(cuts, values, side="right"))
    codes = recode(bins, np.array([distinct.index(name) for name in names]))
    return Groups((column,), tuple((name,) for name in distinct), codes)


def _check_variety(groups: Groups, attribute: SensitiveColumn, field: str, most: int) -> None:
    if len(groups.keys) > most:
        cause = "bins" if attribute.bins else "flags" if attribute.flags else "lists"
        raise InputError(
            "too_many_groups",
            f"The {cause} make {len(groups.keys)} groups, and the most is {most}.",
            field=field if cause == "lists" else f"{field}.{cause}",
            hint="Make fewer groups. The operator can raise FAIRHEAD_MAX_GROUPS.",
        )
    if len(groups.keys) < 2:
        held = f"only the group {show_some(groups.keys[0])}" if groups.keys else "no values"
        raise InputError(
            "too_few_groups",
            f"The sensitive column {groups.attributes[0]!r} has {held}.",
            field=field,
            hint="Fairness compares at least two groups. Check the column, and any `bins`.",
        )


def _remarks(groups: Groups, attribute: SensitiveColumn) -> list[Notice]:
    (column,) = groups.attributes
    names = [str(name) for (name,) in groups.keys if name != NO_GROUP]
    remarks = [] if attribute.flags else near_duplicates(column, names)
    if attribute.column and (hint := _separator_hint(column, names)):
        message = f"In column {column!r}, each combination counts as a group of its own. {hint}"
        remarks.append(Notice("group_may_be_list", message))
    if markers := [name for name in names if name.lower() in MARKERS]:
        remarks.append(
            Notice(
                "group_may_be_missing",
                f"In column {column!r}, {show_some(markers)} counts as a group of its own. If it "
                "means that the value is unknown, leave those cells empty.",
            )
        )
    if unknown := np.count_nonzero(groups.codes == UNKNOWN):
        remarks.append(
            Notice(
                "unknown_group",
                f"{unknown:,} of {len(groups.codes):,} rows have no value for {column!r}. Their "
                "group is unknown, but they count in overall figures and in any training.",
            )
        )
    return remarks
