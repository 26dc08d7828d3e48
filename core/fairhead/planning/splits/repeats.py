"""Warns of rows that are not independent: copies, and several rows about one person."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from fairhead.common.arrays import Ints, Mask
from fairhead.common.errors import Notice
from fairhead.common.population import UNKNOWN, Part
from fairhead.data.profile import ColumnProfile
from fairhead.data.rows import Rows
from fairhead.data.values import show_some
from fairhead.modalities.base import NOTABLE_SHARE, Copies, Modality
from fairhead.planning.splits.drawing import link
from fairhead.spec import AuditSpec, JobSpec

_NOTABLE_SHARE_OF_CLASS = 0.05

# These match a name that is written in lower case, with `_` between its words.
_PERSON = (
    "patient|pat|person|individual|subject|participant|respondent|customer|cust|client|user|member"
    "|applicant|candidate|employee|emp|worker|student|pupil|borrower|defendant|offender|inmate"
    "|beneficiary|claimant|policyholder|tenant|driver|speaker|author|account|household"
)
_ID = "id|uuid|guid|identifier|key|no|nr|nbr|num|number|ref|hash"
_PERSON_ID = re.compile(
    rf"(.*_)?({_PERSON})_?({_ID})|id_({_PERSON})|({_PERSON})(_code|_name)?"
    r"|id|pid|uid|mrn|ssn|e_?mail|identity"
)
_NO_PERSON_ID = re.compile(
    r"wgt|weight|zip|post|tract|county|city|area|region|income|salary|wage|price|amount|occup|job"
    r"|(^|_)(age|year|birth|dob)($|_)"
)
_LEAST_PEOPLE = 21
# Without a telling name, it takes many repeated values whose rows nearly all keep to one group.
# The survey weight in the Adult census, which is computed from sex and race, reaches 0.89.
_LEAST_REPEATED_VALUES = 50
_LEAST_KAPPA = 0.97
_MOST_ROWS_PER_PERSON = 100
_LONGEST_ID = 128  # A SHA-512 in hex. Reading longer texts whole would take a lot of memory.
_MOST_COLUMNS = 50
_MOST_WARNINGS = 3


def copies_warnings(copies: Copies | None, ties: Sequence[Ints]) -> list[Notice]:
    """Says that copies are kept together, unless `ties` would have done that anyway."""
    if copies is None:
        return []
    without, with_copies = link(ties), link([*ties, copies.codes])
    if without is not None and with_copies is not None and without.max() == with_copies.max():
        return []
    tied = copies.codes[copies.codes != UNKNOWN]
    extra = len(tied) - len(np.unique(tied))
    apart = f", apart from {show_some(copies.differing)}" if copies.differing else ""
    message = (
        f"{extra:,} rows ({extra / len(copies.codes):.0%}) are copies of other rows{apart}, far "
        "more than chance explains. Fairhead never draws a row and its copies into different "
        "parts, and intervals count them as one observation. Each copy still counts in rates and "
        "in training, so remove any that come from a mistake or from oversampling."
    )
    return [Notice("copied_rows", message)]


def check_given_test(
    spec: JobSpec, modality: Modality, rows: Rows, parts: Ints, labels: Ints
) -> tuple[list[Ints], list[Notice]]:
    """Ties for the copies among test rows that the user chose, and a warning if they were seen."""
    test = parts == Part.TEST
    codes, ties = modality.identical_rows(rows), []
    if codes is None:
        strata = np.where(test, labels, UNKNOWN)
        if (copies := modality.find_copies(spec, rows, parts != Part.UNLABELLED, strata)) is None:
            return [], []
        codes, ties = copies.codes, [np.where(test, copies.codes, UNKNOWN)]
        test &= codes != UNKNOWN
    seen = test & np.isin(codes, codes[parts < Part.TEST])
    of_test = seen[parts == Part.TEST]
    classes = labels[parts == Part.TEST]
    by_class = np.bincount(classes, of_test) / np.maximum(np.bincount(classes), 1)
    if of_test.mean() < NOTABLE_SHARE and by_class.max() < _NOTABLE_SHARE_OF_CLASS:
        return ties, []
    message = (
        f"{of_test.sum():,} of the {len(of_test):,} test rows ({of_test.mean():.1%}) are copies of "
        "training or validation rows. The model may have memorised them, so the test figures do "
        "not show how it does on new people. Remove the copies, or let Fairhead draw the split, "
        "which keeps them together."
    )
    return ties, [Notice("repeated_rows", message)]


def person_id_warnings(
    spec: JobSpec | AuditSpec,
    rows: Rows,
    groups: Ints,
    parts: Ints,
    copied: Ints | None,
    clusters: Ints | None,
) -> list[Notice]:
    """Warns of the columns that look like a person's id, where the id occurs in several rows.

    `copied` joins rows with their copies. `clusters` also joins rows by `group_by`.
    """
    # One row stands for its copies, or every column would repeat where rows are copied.
    counted = parts != Part.SKIPPED
    if copied is not None:
        counted &= np.isin(np.arange(len(parts)), np.unique(copied, return_index=True)[1])
    warnings = []
    for name in _candidates(spec, rows):
        ids = rows.unmatched_categories(name).codes
        if not _is_person_id(name, ids[counted], groups[counted], rows.origins[counted]):
            continue
        known = ids != UNKNOWN
        if isinstance(spec, JobSpec):
            trained = ids[known & (parts == Part.TRAIN)]
            share = np.isin(ids[parts == Part.TEST], trained).mean()
            finding = (
                f"{share:.0%} of the test rows have an id that is also in training. The model may "
                "look better than it is on new people, and the intervals may be too narrow. Set "
                f"`split.group_by` to {name!r} to keep each person's rows in one part."
            )
        else:
            in_cluster = np.arange(len(ids)) if clusters is None else clusters
            owners = np.unique((ids * len(ids) + in_cluster)[known]) // len(ids)
            share = np.isin(ids, owners[_repeats(owners)]).mean()
            finding = (
                f"{share:.0%} of the rows share their id with another. The intervals count them "
                f"as different people, and may be too narrow. Set `group_by` to {name!r}."
            )
        if share >= NOTABLE_SHARE:
            message = f"The column {name!r} looks like a person's id, and {finding}"
            warnings.append(Notice("repeated_id", message))
    return warnings[:_MOST_WARNINGS]


def _candidates(spec: JobSpec | AuditSpec, rows: Rows) -> Iterator[str]:
    """The columns worth reading, judged by their names and profiles."""
    group_by = spec.split.group_by if isinstance(spec, JobSpec) else spec.group_by
    taken = {spec.label, spec.sample_weight, group_by, *spec.sensitive_columns}
    if isinstance(spec, JobSpec):
        taken.update(spec.backbone.text_columns)

    def may_be_id(column: ColumnProfile) -> bool:
        if column.name in taken or column.distinct < _LEAST_PEOPLE:
            return False
        if column.type not in ("integer", "number", "text") or not rows.is_comparable(column):
            return False
        common = [str(each.value) for each in column.frequent]
        if column.fractional or column.infinite or min(map(len, common)) > _LONGEST_ID:
            return False
        if _PERSON_ID.fullmatch(words := _words(column.name)):
            return True
        # A first name keeps to one sex too, but has no digit.
        has_digits = all(re.search(r"\d", value) for value in common)
        is_varied = column.distinct * _MOST_ROWS_PER_PERSON >= rows.datasets[0].profile.rows
        return has_digits and is_varied and not _NO_PERSON_ID.search(words)

    columns = sorted(
        filter(may_be_id, rows.columns.values()),
        key=lambda column: (not _PERSON_ID.fullmatch(_words(column.name)), -column.distinct),
    )
    return (column.name for column in columns[:_MOST_COLUMNS])


def _is_person_id(name: str, ids: Ints, groups: Ints, origins: Ints) -> bool:
    # Datasets that each number their rows from 1 share ids, but not people.
    in_dataset = np.where(ids == UNKNOWN, UNKNOWN, ids * (int(origins.max()) + 1) + origins)
    if _PERSON_ID.fullmatch(_words(name)) and _repeats(in_dataset).mean() >= NOTABLE_SHARE:
        return True
    known = (ids != UNKNOWN) & (groups != UNKNOWN)
    ids, groups = ids[known], groups[known]
    if np.count_nonzero(np.bincount(ids) > 1) < _LEAST_REPEATED_VALUES:
        return False
    # Cohen's kappa, for whether two rows with the same id are in the same group.
    _, cells, sizes = np.unique(
        ids * (groups.max() + 1) + groups, return_inverse=True, return_counts=True
    )
    repeats = _repeats(ids)
    agreement = np.mean((sizes[cells] - 1)[repeats] / (np.bincount(ids)[ids] - 1)[repeats])
    by_chance = np.sum(np.square(np.bincount(groups[repeats]) / repeats.sum()))
    return bool(agreement - by_chance > _LEAST_KAPPA * (1 - by_chance))


def _repeats(ids: Ints) -> Mask:
    repeats: Mask = (ids != UNKNOWN) & (np.bincount(ids + 1)[ids + 1] > 1)
    return repeats


def _words(name: str) -> str:
    return re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", "_", name).strip("_").lower()
