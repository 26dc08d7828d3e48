"""The labels, groups and split of a job's rows, as plain arrays.

A cell is the rows of one group that have one label.
"""

from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from typing import Literal

import numpy as np

from fairhead.common.arrays import Floats, Ints, Mask

LabelValue = bool | int | float | str
Objective = Literal["balanced_accuracy", "accuracy", "savings"]

UNKNOWN = -1
"""The code of a row that has no label, or no group."""


class Part(IntEnum):
    TRAIN = 0
    VALIDATION = 1
    TEST = 2
    UNLABELLED = 3
    SKIPPED = 4
    """The row's image cannot be read."""


@dataclass(frozen=True)
class CellSizes:
    """Row counts by group and label, and the fewest rows that a rate needs to be compared."""

    rows: Floats
    minimum: int
    compared_without_label: Mask | None = None
    """The groups that are large enough for label-free figures, counting unlabelled rows too."""

    @property
    def decision_groups(self) -> Mask:
        if self.compared_without_label is not None:
            return self.compared_without_label
        return np.asarray(self.rows.sum(axis=1) >= self.minimum)


@dataclass(frozen=True)
class Groups:
    """Which rows are in which groups.

    Groups may share rows, so each is a union of atoms: the sets of rows that are in exactly the
    same groups. Where no row is in two groups, the atoms are the groups themselves.
    """

    attributes: tuple[str, ...]
    keys: tuple[tuple[str | None, ...], ...]
    """Each group's value of each attribute, or None for one that it does not depend on."""
    codes: Ints
    """Each row's atom, or `UNKNOWN`. Without `members`, it is an index into `keys`."""
    members: Mask | None = field(default=None, kw_only=True)
    """[atom, group], if groups share rows. Every atom is in at least one group."""

    @property
    def atom_count(self) -> int:
        return len(self.keys if self.members is None else self.members)

    @cached_property
    def families(self) -> Mask:
        """[family, group]. A gap compares only groups of one family, with the same attributes."""
        kinds = [tuple(value is None for value in key) for key in self.keys]
        found = [[each == kind for each in kinds] for kind in dict.fromkeys(kinds)]
        return np.array(found or [[]], dtype=bool)

    @cached_property
    def overlaps(self) -> bool:
        """Whether two groups of one family share rows."""
        members = self.members
        return members is not None and any(
            members[:, f].sum(axis=1).max() > 1 for f in self.families
        )

    def membership(self, rows: Ints) -> Mask:
        """[row, group]. A row whose group is unknown is in none."""
        codes = self.codes[rows]
        if self.members is None:
            return np.asarray(codes[:, None] == np.arange(len(self.keys)))
        return np.asarray(self.members[codes] & (codes != UNKNOWN)[:, None])

    def pairs(self, rows: Ints) -> tuple[Ints, Ints]:
        """Each row once for each of its groups, as an index into `rows`, with that group.

        The rows whose group is unknown form one more group after the last.
        """
        codes = self.codes[rows].astype(np.intp)
        codes[codes == UNKNOWN] = self.atom_count
        if self.members is None:
            return np.arange(len(rows)), codes
        atoms, groups = self._memberships
        sizes = np.append(np.bincount(atoms, minlength=self.atom_count), 1)
        places = np.repeat(np.arange(len(rows)), sizes[codes])
        offsets = sizes.cumsum()[codes] - sizes[codes].cumsum()
        return places, np.append(groups, len(self.keys))[np.arange(len(places)) + offsets[places]]

    @cached_property
    def _memberships(self) -> tuple[Ints, ...]:
        assert self.members is not None
        return np.nonzero(self.members)

    def totals(
        self, rows: Ints, labels: Ints, class_count: int, values: Floats | None = None
    ) -> Floats:
        """[group, label]: counts of the rows, or sums of their values. `labels` has one a row."""
        places, groups = self.pairs(rows)
        known = labels[places] != UNKNOWN
        places, cells = places[known], (groups * class_count + labels[places])[known]
        size = (len(self.keys) + 1) * class_count
        sums = np.bincount(cells, None if values is None else values[places], size)
        return sums.astype(np.float64).reshape(-1, class_count)[:-1]


@dataclass(frozen=True)
class Grouping(Groups):
    """The groups of one sensitive attribute or of several, with their sizes."""

    judged: CellSizes
    """Counts in the whole dataset. They decide which cells enter the report's headline gaps."""
    constrained: CellSizes
    """The counts that decide which cells are constrained in training. They equal `judged` if the
    split is stratified by label. Otherwise they are scaled up from the train and validation rows,
    so that test labels cannot affect training."""
    sizeable: Mask | None = None
    """The groups with at least 2% of the rows."""

    @property
    def in_impact_ratio(self) -> Mask:
        """New York City's rule for bias audits lets only a group under 2% be left out."""
        large = self.judged.decision_groups
        return large if self.sizeable is None else large | self.sizeable


@dataclass(frozen=True)
class Population:
    classes: tuple[LabelValue, ...]
    positive: int | None
    """Index into `classes`. Always set when there are two."""
    favourable: int | None
    """The outcome that people want. It is `positive` unless the spec names another."""
    labels: Ints
    """Each row's index into `classes`, or `UNKNOWN`."""
    parts: Ints
    clusters: Ints | None
    """Rows that share a code are not independent, such as one person's rows, or copies."""
    grouping: Grouping
    """The groups of the constrained attributes, as `fairness.across` combines them."""
    views: tuple[Grouping, ...] = ()
    """Groupings that are only reported: each attribute alone, unless `grouping` is just that. With
    `across: both`, the intersection follows."""
    weights: Floats | None = None
    """How much each row counts, if not all the same. Only their ratios matter."""
    unlabelled_test: Ints = field(default_factory=lambda: np.empty(0, dtype=np.intp))
    """The unlabelled rows that join the test rows in the figures that need no label."""
    all_attributes: Grouping | None = None
    """The intersection of every attribute, for the selection table, unless it is one of those."""
    selection_rate: float | None = None
    """The share of rows that should get the favourable outcome, if the job sets one."""
    error_costs: Floats | None = None
    """The cost of a wrong decision on a row of each label, if the job sets costs."""
    evenness: float = 1.0
    """How evenly the decisions are meant to fall. It is 1 at the balanced threshold, and nears 0 at
    an operating point where one decision is rare. Guards against constant models scale with it."""

    @property
    def has_operating_point(self) -> bool:
        return self.selection_rate is not None or self.error_costs is not None

    @property
    def plain_groupings(self) -> list[Grouping]:
        """The constrained grouping and the views, without one that only joins several views."""
        return [each for each in (self.grouping, *self.views) if len(each.families) == 1]

    def rows_in(self, *parts: Part) -> Ints:
        return np.flatnonzero(np.isin(self.parts, parts))

    @property
    def counted_rows(self) -> Ints:
        """The rows that are used in any fit or figure."""
        counted = self.labels != UNKNOWN
        counted[self.unlabelled_test] = True
        return np.flatnonzero(counted)

    @property
    def evaluated_rows(self) -> Ints:
        """The rows that the test figures describe, with a label or without."""
        evaluated = self.parts == Part.TEST
        evaluated[self.unlabelled_test] = True
        return np.flatnonzero(evaluated)


def count_cells(groups: Ints, labels: Ints, group_count: int, class_count: int) -> Ints:
    """Rows by group and label, leaving out those where either is unknown."""
    known = (groups != UNKNOWN) & (labels != UNKNOWN)
    cells = groups[known].astype(np.int64) * class_count + labels[known]
    return np.bincount(cells, minlength=group_count * class_count).reshape(-1, class_count)
