"""Puts every row into train, validation or test."""

from dataclasses import dataclass

import numpy as np

from fairhead.common.arrays import Floats, Ints, Mask
from fairhead.common.errors import InputError, Notice
from fairhead.common.population import UNKNOWN, Part
from fairhead.data.hashing import Hashes, hash_text
from fairhead.data.rows import Rows
from fairhead.data.values import Categories, show, show_some
from fairhead.modalities.base import Modality
from fairhead.planning.labels import Labels
from fairhead.planning.splits.drawing import draw_hashed, draw_stratified, link
from fairhead.planning.splits.repeats import check_given_test, copies_warnings, person_id_warnings
from fairhead.planning.splits.request import SplitRequest, check_assigned
from fairhead.spec import AuditSpec, JobSpec

_SCARCE_BELOW = 0.5
_MOST_HELD_OUT = 2 / 3


@dataclass(frozen=True)
class Parts:
    codes: Ints
    """Each row's `Part`."""
    clusters: Ints | None
    outside_test: float
    """The share of all rows, labelled or not, that lie outside the test part."""
    warnings: list[Notice]


def assign_parts(
    spec: JobSpec,
    modality: Modality,
    rows: Rows,
    request: SplitRequest,
    labels: Labels,
    groups: Ints,
) -> Parts:
    labelled = labels.codes != UNKNOWN
    check_assigned(request, labelled)
    ids = _read_ids(spec, rows, spec.id_column) if spec.id_column is not None else None
    owners = None
    if spec.split.group_by is not None:
        owners = rows.categories(spec.split.group_by, "split.group_by")
    ties = _ties_between(modality, rows, owners)
    # Test rows that the user chose must not affect how the others are split and trained on.
    copies = modality.find_copies(
        spec, rows.without_test_dataset(), request.open_rows, labels.codes + 1
    )
    codes, warnings = request.given.copy(), copies_warnings(copies, ties)
    if copies is not None:
        ties.append(copies.codes)

    # A hash places unlabelled rows too, so that labelling one later moves no other.
    pool = np.flatnonzero((request.given == Part.TRAIN) & (labelled | (ids is not None)))
    if request.shares[Part.TRAIN] < 1 and len(pool):
        clusters = link([tie[pool] for tie in ties])
        shares = np.array(request.shares)
        if ids is not None:
            codes[pool] = draw_hashed(_hashes(ids, owners)[pool], clusters, shares, spec.seed)
        else:
            class_count = len(labels.classes)
            strata = (groups[pool] + 1) * class_count + labels.codes[pool]
            by_stratum = np.tile(shares, (strata.max() + 1, 1))
            if 0 < (known := float(np.mean(groups[pool] != UNKNOWN))) < _SCARCE_BELOW:
                by_stratum[:class_count], by_stratum[class_count:] = _spend(shares, known)
                warnings.append(_scarce(known, by_stratum[-1]))
            codes[pool] = draw_stratified(strata, clusters, by_stratum, spec.seed)

    outside_test = float(np.mean(codes != Part.TEST))
    codes[~labelled] = Part.UNLABELLED
    _check_parts(codes, labels)
    if not request.draws_test:
        among_test, about_test = check_given_test(spec, modality, rows, codes, labels.codes)
        ties += among_test
        warnings += about_test
    clusters = link(ties)
    warnings += _straddling(codes, clusters)
    copied = link(ties if owners is None else ties[1:])
    warnings += person_id_warnings(spec, rows, groups, codes, copied, clusters)
    return Parts(codes, clusters, outside_test, warnings)


def audit_parts(
    spec: AuditSpec, modality: Modality, rows: Rows, labels: Labels, groups: Ints, codes: Ints
) -> Parts:
    """An audit splits nothing, but its intervals must allow for rows that belong together."""
    owners = None if spec.group_by is None else rows.categories(spec.group_by, "group_by")
    ties = _ties_between(modality, rows, owners)
    copies = modality.find_copies(spec, rows, codes != Part.SKIPPED, labels.codes + 1)
    warnings = copies_warnings(copies, ties)
    if copies is not None:
        ties.append(copies.codes)
    clusters, copied = link(ties), link(ties if owners is None else ties[1:])
    warnings += person_id_warnings(spec, rows, groups, codes, copied, clusters)
    return Parts(codes, clusters, 0.0, warnings)


def _ties_between(modality: Modality, rows: Rows, owners: Categories | None) -> list[Ints]:
    """Codes that rows share if they have the same `group_by` value (first), or the same input."""
    ties = (None if owners is None else owners.codes, modality.identical_rows(rows))
    return [tie for tie in ties if tie is not None]


def _read_ids(spec: JobSpec, rows: Rows, column: str) -> Categories:
    ids = rows.categories(column, "id_column")
    if len(empty := np.flatnonzero(ids.codes == UNKNOWN)):
        raise InputError(
            "missing_id",
            f"The id column {column!r} is empty in {len(empty):,} rows, first in row {empty[0]}.",
            field="id_column",
            hint="Give every row an id.",
        )
    for origin in range(len(rows.datasets)):
        counts = ids.counts(rows.origins == origin)
        if counts.max() > 1 and column != spec.split.group_by:
            raise InputError(
                "duplicate_id",
                f"{counts.max():,} rows have the id {show(ids.names[counts.argmax()].as_py())}.",
                field="id_column",
                hint=f"If rows with one {column!r} belong together, set `split.group_by` to it.",
            )
    return ids


def _hashes(ids: Categories, owners: Categories | None) -> Hashes:
    if owners is None:
        return hash_text(ids.keys)[ids.codes]
    owned = np.append(hash_text(owners.keys), np.uint64(0))[owners.codes]
    if (alone := owners.codes == UNKNOWN).any():
        owned[alone] = hash_text(ids.keys.take(ids.codes[alone]))
    return owned


def _spend(shares: Floats, known: float) -> tuple[Floats, Floats]:
    """Shares for rows without and with a known group. More of the latter are held out."""
    held_out = shares[1:].sum()
    boost = min(max(_MOST_HELD_OUT / held_out, 1), 1 / known)
    with_group = np.array([1 - held_out * boost, *(shares[1:] * boost)])
    return ((shares - known * with_group) / (1 - known)).clip(0), with_group


def _scarce(known: float, shares: Floats) -> Notice:
    return Notice(
        "scarce_sensitive_values",
        f"Only {known:.1%} of the rows being split have a group, so {1 - shares[0]:.0%} of those "
        "are held out, where fairness is tuned and measured. Other rows fill each part up.",
    )


def _check_parts(codes: Ints, labels: Labels) -> None:
    sizes = np.bincount(codes, minlength=len(Part))
    for part in (Part.TRAIN, Part.VALIDATION, Part.TEST):
        if not sizes[part]:
            raise InputError(
                "empty_part",
                f"The split leaves no labelled rows for {part.name.lower()}.",
                field="split",
                hint="Give that part more rows. With `group_by`, the column needs many values.",
            )
    in_train = np.bincount(labels.codes[codes == Part.TRAIN], minlength=len(labels.classes))
    if absent := [labels.classes[i] for i in np.flatnonzero(in_train == 0)]:
        raise InputError(
            "class_not_in_train",
            f"No training row has the label {show_some(absent)}.",
            field="split",
            hint="Add rows of that class, merge it with another, or remove its rows.",
        )


def _straddling(codes: Ints, clusters: Ints | None) -> list[Notice]:
    if clusters is None:
        return []
    present = np.zeros((len(Part), clusters.max() + 1), dtype=bool)
    present[codes, clusters] = True
    if not (count := np.count_nonzero(present[: Part.UNLABELLED].sum(axis=0) > 1)):
        return []
    return [
        Notice(
            "split_shares_rows",
            "The given split puts rows that belong together (one `group_by` value, copies of a row "
            f"or identical images or texts) in different parts, in {count:,} cases. The model may "
            "look better on held-out rows than it is.",
        )
    ]


def unlabelled_test_rows(
    unlabelled: Mask, request: SplitRequest, parts: Parts, groups: Ints, seed: int
) -> Ints:
    """Those that the user put in the test part, and a random share of those without a part.

    The share is that of the labelled rows. Together they are then a fair sample of everyone, which
    the test rows with all the unlabelled ones would not be.
    """
    chosen = unlabelled & (request.given == Part.TEST)
    without_part = UNKNOWN if request.split.column else Part.TRAIN
    drawn = unlabelled & (request.given == without_part)
    if not (drawn.any() and (request.draws_test or request.split.column)):
        return np.flatnonzero(chosen)
    labelled, tested = parts.codes < Part.UNLABELLED, parts.codes == Part.TEST
    if parts.clusters is not None:
        # A row goes where the labelled rows of its cluster went.
        follows = drawn & np.isin(parts.clusters, parts.clusters[labelled])
        chosen |= follows & ~np.isin(parts.clusters, parts.clusters[labelled & ~tested])
        drawn &= ~follows
    # Where few rows have a group, more of those are held out.
    for kind in (groups == UNKNOWN, groups != UNKNOWN):
        if len(pool := np.flatnonzero(drawn & kind)):
            peers = labelled & kind
            share = tested[peers if peers.any() else labelled].mean()
            strata = groups[pool] + 1
            shares = np.tile([1 - share, 0, share], (strata.max() + 1, 1))
            clusters = None if parts.clusters is None else link([parts.clusters[pool]])
            chosen[pool] = draw_stratified(strata, clusters, shares, seed) == Part.TEST
    return np.flatnonzero(chosen)
