"""Sorts rows into groups by their sensitive values."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial, reduce
from itertools import pairwise

import numpy as np

from fairhead.common.arrays import Ints, Mask
from fairhead.common.errors import InputError, Notice
from fairhead.common.population import UNKNOWN
from fairhead.data.profile import MAX_NUMERIC_CODES, is_numeric
from fairhead.data.rows import Rows, edges_for
from fairhead.data.spellings import natural_order, near_duplicates
from fairhead.data.values import MARKERS, recode, show_some
from fairhead.spec import JudgedSpec, SensitiveColumn


@dataclass(frozen=True)
class Groups:
    attributes: tuple[str, ...]
    keys: tuple[tuple[str, ...], ...]
    codes: Ints


def read_groups(spec: JudgedSpec, rows: Rows, open_rows: Mask) -> tuple[list[Groups], list[Notice]]:
    """The intersection of the constrained attributes, then each attribute alone.

    If some are not constrained, the intersection of all comes last, unless it has too many groups.
    """
    alone, warnings = [], []
    for index, attribute in enumerate(spec.attributes):
        field = f"sensitive.{index}"
        if attribute.bins:
            groups = _binned(attribute, attribute.bins, rows, field)
        else:
            groups = _named(attribute.column, rows, field, attribute.column in spec.categorical)
        groups = _present(groups, open_rows)
        _check_variety(groups, field, rows.limits.max_groups)
        alone.append(groups)
        warnings += _remarks(groups)
    constrained = [g for g, a in zip(alone, spec.attributes, strict=True) if a.constrain]
    intersect = partial(_intersect, open_rows=open_rows, most=rows.limits.max_groups)
    joint = reduce(intersect, constrained)
    groupings = [joint, *(groups for groups in alone if groups is not joint)]
    if len(constrained) < len(alone):
        with suppress(InputError):
            groupings.append(reduce(intersect, alone))
    return groupings, warnings


def _named(column: str, rows: Rows, field: str, is_code: bool) -> Groups:
    found = rows.categories(column, field)
    quantity = is_numeric(rows.columns[column]) and not is_code
    most = rows.limits.max_groups
    if len(found.keys) > (min(MAX_NUMERIC_CODES, most) if quantity else most):
        raise InputError(
            "too_many_groups",
            f"The sensitive column {column!r} has {len(found.keys):,} different values.",
            field=field,
            hint=f'Cut it into ranges with {{"column": "{column}", "bins": [...]}}, or list it '
            "under `categorical` if its values are codes."
            if quantity
            else f"Merge them into at most {most} groups (FAIRHEAD_MAX_GROUPS).",
        )
    order = natural_order(found.keys.to_pylist())
    names = found.names.to_pylist()
    keys = tuple((names[i],) for i in order)
    return Groups((column,), keys, recode(found.codes, np.argsort(order)))


def _binned(attribute: SensitiveColumn, edges: Sequence[float], rows: Rows, field: str) -> Groups:
    column = attribute.column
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


def _present(groups: Groups, open_rows: Mask) -> Groups:
    """Drops empty groups. Groups that occur only in test rows go last, and so renumber nothing."""
    anywhere, in_open = (
        np.bincount(codes + 1, minlength=len(groups.keys) + 1)[1:] > 0
        for codes in (groups.codes, groups.codes[open_rows])
    )
    order = np.concatenate([np.flatnonzero(in_open), np.flatnonzero(anywhere & ~in_open)])
    places = np.full(len(groups.keys), UNKNOWN)
    places[order] = np.arange(len(order))
    keys = tuple(groups.keys[i] for i in order)
    return Groups(groups.attributes, keys, recode(groups.codes, places))


def _intersect(first: Groups, second: Groups, open_rows: Mask, most: int) -> Groups:
    known = (first.codes != UNKNOWN) & (second.codes != UNKNOWN)
    codes = np.where(known, first.codes * len(second.keys) + second.codes, UNKNOWN)
    keys = tuple(a + b for a in first.keys for b in second.keys)
    joint = _present(Groups(first.attributes + second.attributes, keys, codes), open_rows)
    if len(joint.keys) > most:
        raise InputError(
            "too_many_groups",
            f"The columns {show_some(joint.attributes)} together make {len(joint.keys):,} groups, "
            f"and the most is {most} (FAIRHEAD_MAX_GROUPS).",
            field="sensitive",
            hint='Use coarser groups, or only report on a column with "constrain": false.',
        )
    return joint


def _check_variety(groups: Groups, field: str, most: int) -> None:
    if len(groups.keys) > most:
        raise InputError(
            "too_many_groups",
            f"The bins make {len(groups.keys)} groups, and the most is {most}.",
            field=f"{field}.bins",
            hint="Use fewer bins. The operator can raise FAIRHEAD_MAX_GROUPS.",
        )
    if len(groups.keys) < 2:
        held = f"only the group {show_some(groups.keys[0])}" if groups.keys else "no values"
        raise InputError(
            "too_few_groups",
            f"The sensitive column {groups.attributes[0]!r} has {held}.",
            field=field,
            hint="Fairness compares at least two groups. Check the column, and any `bins`.",
        )


def _remarks(groups: Groups) -> list[Notice]:
    (column,) = groups.attributes
    names = [name for (name,) in groups.keys]
    remarks = near_duplicates(column, names)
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
                f"{unknown:,} of {len(groups.codes):,} rows have no value for {column!r}. They "
                "belong to no group, but count in overall figures and in any training.",
            )
        )
    return remarks
