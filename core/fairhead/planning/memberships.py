"""Builds groups that share rows: from lists, from flag columns, and from several attributes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fairhead.common.arrays import Floats, Ints, Mask
from fairhead.common.errors import InputError, Notice
from fairhead.common.population import UNKNOWN, Groups
from fairhead.data.lists import Lists
from fairhead.data.rows import Rows, edges_for
from fairhead.data.spellings import natural_order
from fairhead.data.values import MARKERS, recode, show_some
from fairhead.spec.rows import FLAG_THRESHOLD, SensitiveColumn

NO_GROUP = "(none)"
"""The group of the rows that are known to be in no other."""
_FLAG_WORDS = {
    **dict.fromkeys(("yes", "y", "true", "t", "x", "1"), 1.0),
    **dict.fromkeys(("no", "n", "false", "f", "0"), 0.0),
    **dict.fromkeys(MARKERS, np.nan),
}


def from_lists(attribute: SensitiveColumn, lists: Lists) -> tuple[Groups, list[Notice]]:
    names = lists.items.names.to_pylist()
    order = [i for i in natural_order(lists.items.keys.to_pylist()) if names[i] != NO_GROUP]
    members = np.zeros((lists.count, len(names) + 1), dtype=bool)
    members[lists.owners, lists.items.codes] = True
    members = members[:, order]
    # Joining an empty list with a separator leaves an empty cell.
    is_none = attribute.separator is not None and bool(members.any(axis=1).all())
    return _with_none(attribute, [names[i] for i in order], members, lists.codes, is_none)


def from_flags(attribute: SensitiveColumn, rows: Rows, field: str) -> tuple[Groups, list[Notice]]:
    flags = np.zeros((len(rows), len(attribute.columns)), dtype=bool)
    filled, has_unset = np.zeros(len(rows), dtype=bool), False
    threshold = FLAG_THRESHOLD if attribute.threshold is None else attribute.threshold
    for place, column in enumerate(attribute.columns):
        values = _flag_values(attribute, column, rows, f"{field}.flags.{place}")
        (edge,) = edges_for(rows, column, [threshold])
        flags[:, place] = values >= edge
        filled |= ~np.isnan(values)
        has_unset |= bool((values < edge).any())
    codes, firsts = _distinct_rows(flags)
    codes = np.where(filled, codes, UNKNOWN)
    return _with_none(attribute, attribute.columns, flags[firsts], codes, not has_unset)


def _flag_values(attribute: SensitiveColumn, column: str, rows: Rows, field: str) -> Floats:
    if any(columns[column].type == "text" for columns in rows.profiles):
        found = rows.unmatched_categories(column, field)
        words = [key.lower() for key in found.keys.to_pylist()]
        if _FLAG_WORDS.keys() >= set(words):
            return np.array([*(_FLAG_WORDS[word] for word in words), np.nan])[found.codes]
    values = rows.numbers(column, field)
    if attribute.threshold is None and len(strays := values[np.abs(values) > 1]):
        raise InputError(
            "not_a_flag",
            f"The flag column {column!r} holds {strays[0]:.15g}, which is no flag or fraction.",
            field=field,
            hint="Set `threshold` to the least value at which a row belongs to the group. If the "
            "value means missing, name it in the upload option `missing`.",
        )
    return values


def _with_none(
    attribute: SensitiveColumn, names: Sequence[str], members: Mask, codes: Ints, is_none: bool
) -> tuple[Groups, list[Notice]]:
    """Adds `NO_GROUP`. `is_none` says whether empty rows seem to belong there."""
    notices = []
    empty = np.count_nonzero(codes == UNKNOWN)
    if attribute.empty == "none" or (attribute.empty is None and is_none):
        codes = np.where(codes == UNKNOWN, len(members), codes)
        members = np.pad(members, ((0, 1), (0, 0)))
        if empty and attribute.empty is None:
            message = (
                f"{empty:,} of {len(codes):,} rows are empty for {attribute.title!r}, and are "
                f"compared as the group {NO_GROUP}. If their groups are not known, set "
                '"empty": "unknown". To confirm that they are in none, set "empty": "none".'
            )
            notices.append(Notice("empty_is_no_group", message))
    atoms, firsts = _distinct_rows(members)
    members = np.column_stack([members, ~members.any(axis=1)])[firsts]
    keys = tuple((name,) for name in (*names, NO_GROUP))
    return Groups((attribute.title,), keys, recode(codes, atoms), members=members), notices


def _distinct_rows(flags: Mask) -> tuple[Ints, Ints]:
    """Each row's code, in an order that only its flags decide, and a row for each code."""
    packed = np.ascontiguousarray(np.packbits(np.pad(~flags, ((0, 0), (0, 1))), axis=1))
    whole = packed.view(f"V{packed.shape[1]}").ravel()
    _, firsts, codes = np.unique(whole, return_index=True, return_inverse=True)
    return codes, firsts


def intersect(first: Groups, second: Groups, most: int) -> Groups:
    """A row is in each pair of one of its groups in `first` and one in `second`."""
    known = (first.codes != UNKNOWN) & (second.codes != UNKNOWN)
    codes, rows = _atoms([first, second], known)
    places, left = first.pairs(rows)
    again, right = second.pairs(rows[places])
    pairs, groups = np.unique(left[again] * len(second.keys) + right, return_inverse=True)
    attributes = first.attributes + second.attributes
    if len(pairs) > most:
        raise InputError(
            "too_many_groups",
            f"The columns {show_some(attributes)} together make {len(pairs):,} groups, "
            f"and the most is {most} (FAIRHEAD_MAX_GROUPS).",
            field="sensitive",
            hint='Compare each column by itself with "fairness": {"across": "each"}, use coarser '
            'groups, or only report on a column with "constrain": false.',
        )
    members = np.zeros((len(rows), len(pairs)), dtype=bool)
    members[places[again], groups] = True
    halves = zip(*np.divmod(pairs, len(second.keys)), strict=True)
    keys = tuple(first.keys[a] + second.keys[b] for a, b in halves)
    return Groups(attributes, keys, codes, members=members)


def side_by_side(families: Sequence[Groups], most: int) -> Groups:
    """The groups of all the families. A row counts in every family in which its group is known."""
    attributes = tuple(dict.fromkeys(name for each in families for name in each.attributes))
    keys = tuple(
        tuple(map(dict(zip(each.attributes, key, strict=True)).get, attributes))
        for each in families
        for key in each.keys
    )
    if len(keys) > 2 * most:
        raise InputError(
            "too_many_groups",
            f"The columns {show_some(attributes)} have {len(keys):,} groups in all, and the most "
            f"is {2 * most} (twice FAIRHEAD_MAX_GROUPS).",
            field="sensitive",
            hint='Use coarser groups, or only report on a column with "constrain": false.',
        )
    known = np.logical_or.reduce([each.codes != UNKNOWN for each in families])
    codes, rows = _atoms(families, known)
    members = np.hstack([each.membership(rows) for each in families])
    return Groups(attributes, keys, codes, members=members)


def _atoms(parts: Sequence[Groups], known: Mask) -> tuple[Ints, Ints]:
    """Each row's combination of the parts' atoms, and a row for each combination."""
    rows = np.flatnonzero(known)
    combined = np.zeros(len(rows), dtype=np.int64)
    for part in parts:
        combined = combined * (part.atom_count + 1) + part.codes[rows] + 1
        if combined.max(initial=0) >= 2**31 or part is parts[-1]:
            _, firsts, combined = np.unique(combined, return_index=True, return_inverse=True)
    codes = np.full(len(known), UNKNOWN)
    codes[rows] = combined
    return codes, rows[firsts]


def present(groups: Groups, open_rows: Mask) -> Groups:
    """Drops empty groups and atoms. Those only in test rows go last, and so renumber nothing."""
    anywhere, in_open = (
        np.bincount(codes + 1, minlength=groups.atom_count + 1)[1:] > 0
        for codes in (groups.codes, groups.codes[open_rows])
    )
    order = _open_first(anywhere, in_open)
    places = np.full(groups.atom_count, UNKNOWN)
    places[order] = np.arange(len(order))
    codes, members = recode(groups.codes, places), groups.members
    if members is not None:
        kept = _open_first(anywhere @ members, in_open @ members)
        members, order = members[np.ix_(order, kept)], kept
    found = replace(groups, keys=tuple(groups.keys[i] for i in order), codes=codes, members=members)
    if (
        members is not None
        and members.size
        and members.sum() == len(members)
        and len(found.families) == 1
    ):
        return replace(found, codes=recode(codes, members.argmax(axis=1)), members=None)
    return found


def _open_first(anywhere: Mask, in_open: Mask) -> Ints:
    return np.concatenate([np.flatnonzero(in_open), np.flatnonzero(anywhere & ~in_open)])
