"""Who is in a job's rows: their labels, groups and parts, as plain arrays."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import Literal

import numpy as np

from fairhead.common.arrays import Floats, Ints, Mask

LabelValue = bool | int | float | str
Objective = Literal["balanced_accuracy", "accuracy"]

UNKNOWN = -1
"""The code of a row that has no label, or no group."""


class Part(IntEnum):
    TRAIN = 0
    VALIDATION = 1
    TEST = 2
    UNLABELLED = 3
    SKIPPED = 4
    """Its image cannot be read."""


@dataclass(frozen=True)
class CellSizes:
    """Rows by group and label, and how many a rate must rest on to be compared."""

    rows: Floats
    minimum: int
    compared_without_label: Mask | None = None
    """The groups that are compared in figures that need no label, where unlabelled rows count."""

    @property
    def decision_groups(self) -> Mask:
        if self.compared_without_label is not None:
            return self.compared_without_label
        return np.asarray(self.rows.sum(axis=1) >= self.minimum)


@dataclass(frozen=True)
class Grouping:
    """One sensitive attribute, or the intersection of several."""

    attributes: tuple[str, ...]
    keys: tuple[tuple[str, ...], ...]
    codes: Ints
    """Each row's index into `keys`, or `UNKNOWN`."""
    judged: CellSizes
    """Counted in the whole dataset. Decides what enters the headline gaps."""
    constrained: CellSizes
    """Decides what enters constraints. Equals `judged` for a split that is stratified by label;
    otherwise it is scaled up from the rows outside the test part, whose labels must not steer
    training."""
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
    """Rows that share a code are not independent: one person, or identical images."""
    grouping: Grouping
    """The intersection of the constrained attributes."""
    views: tuple[Grouping, ...] = ()
    """Groupings that are only reported: each attribute alone, unless `grouping` is just that."""
    weights: Floats | None = None
    """How much each row counts, if not all the same. Only their ratios matter."""
    unlabelled_test: Ints = field(default_factory=lambda: np.empty(0, dtype=np.intp))
    """The unlabelled rows that join the test rows in the figures that need no label."""
    all_attributes: Grouping | None = None
    """The intersection of every attribute, for the selection table, unless that is `grouping`."""

    def rows_in(self, *parts: Part) -> Ints:
        return np.flatnonzero(np.isin(self.parts, parts))

    @property
    def counted_rows(self) -> Ints:
        """The rows that any fit or figure rests on."""
        return np.union1d(np.flatnonzero(self.labels != UNKNOWN), self.unlabelled_test)

    @property
    def evaluated_rows(self) -> Ints:
        """The rows that the test figures describe, with a label or without."""
        return np.union1d(self.rows_in(Part.TEST), self.unlabelled_test)


def count_cells(groups: Ints, labels: Ints, group_count: int, class_count: int) -> Ints:
    """Rows by group and label, leaving out those where either is unknown."""
    known = (groups != UNKNOWN) & (labels != UNKNOWN)
    cells = groups[known].astype(np.int64) * class_count + labels[known]
    return np.bincount(cells, minlength=group_count * class_count).reshape(-1, class_count)
