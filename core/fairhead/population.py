"""Who is in a job's rows: their labels, groups and parts, as plain arrays."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Literal

import numpy as np

from fairhead.arrays import Floats, Ints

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


@dataclass(frozen=True)
class Population:
    classes: tuple[LabelValue, ...]
    positive: int | None
    """Index into `classes`. Always set when there are two."""
    favourable: int | None
    """The outcome that people want, for recourse. `positive` unless the spec names another."""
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

    def rows_in(self, *parts: Part) -> Ints:
        return np.flatnonzero(np.isin(self.parts, parts))


def count_cells(groups: Ints, labels: Ints, group_count: int, class_count: int) -> Ints:
    """Rows by group and label, leaving out those where either is unknown."""
    known = (groups != UNKNOWN) & (labels != UNKNOWN)
    cells = groups[known].astype(np.int64) * class_count + labels[known]
    return np.bincount(cells, minlength=group_count * class_count).reshape(-1, class_count)
