"""Sums over the rows of each compared group, and the number of rows that a rate is worth."""

from itertools import pairwise
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from fairhead.common.arrays import Floats, Mask
from fairhead.common.population import UNKNOWN, Part
from fairhead.common.sampling import effective_rows, group_totals, weights_among
from fairhead.methods.auto.evidence import Evidence
from fairhead.metrics.confusion import RateSet

MOST_DENSE_GROUPS = 16


class Tally:
    """A group is any set of rows. It is kept if some rate compares it with another group.

    Groups are put in the order of their `families`, within which they are compared.
    """

    def __init__(self, evidence: Evidence, rates: RateSet, *, is_floor: bool) -> None:
        population, grouping = evidence.population, evidence.population.grouping
        members, given = _members(evidence), rates.given.T.astype(np.float64)
        is_label = np.eye(len(population.classes))[evidence.labels]
        totals, squares = members.T @ is_label, (members * members).T @ is_label
        compared = rates.qualifying(grouping.constrained)[:, :-1].T & (totals @ given > 0)
        self.leaves_cells_out = bool((~compared)[grouping.constrained.rows.any(axis=1)].any())
        families = np.ones((1, len(compared)), dtype=bool) if is_floor else grouping.families
        for family in families:
            compared[family] &= compared[family].sum(axis=0) > (0 if is_floor else 1)
        kept = [np.flatnonzero(family & compared.any(axis=1)) for family in families]
        groups, ends = np.concatenate(kept), np.cumsum([0, *map(len, kept)])
        self.families = [slice(*each) for each in pairwise(ends) if each[0] < each[1]]
        self.compared: Mask = compared[groups]
        """[group, rate]"""

        totals, squares = totals[groups] @ given, squares[groups] @ given
        self.own_rows = (evidence.independence * effective_rows(totals, squares)).clip(min=1)
        """[group, rate]: the effective number of the evidence's rows."""
        self._evidence, self._groups, self._given = evidence, groups, given
        self._needs_label = rates.need_label

        ends = np.searchsorted(evidence.labels, np.arange(len(population.classes) + 1))
        members = members[:, groups].astype(np.float32)
        if not isinstance(members, np.ndarray) and len(groups) <= MOST_DENSE_GROUPS:
            members = members.toarray()
        self._blocks = [(slice(*each), members[slice(*each)]) for each in pairwise(ends)]

    def sums(self, values: Floats) -> Floats:
        """[head, channel, row] to [head, group, label, channel]."""
        flat = values.reshape(-1, values.shape[2])
        sums = np.stack([flat[:, rows] @ members for rows, members in self._blocks], axis=2)
        by_head = sums.reshape(*values.shape[:2], *sums.shape[1:])
        return np.asarray(by_head.transpose(0, 2, 3, 1), np.float64)

    def to_rows(self, slopes: Floats) -> Floats:
        """The transpose of `sums`."""
        heads, groups, labels, channels = slopes.shape
        flat = slopes.transpose(2, 0, 3, 1).astype(np.float32, order="C")
        by_label = zip(flat.reshape(labels, heads * channels, groups), self._blocks, strict=True)
        by_row = np.concatenate([each @ members.T for each, (_, members) in by_label], axis=1)
        return np.ascontiguousarray(by_row).reshape(heads, channels, -1)

    def unseen_rows(self, per_known_row: float | None = None) -> Floats:
        """[group, rate]: the effective rows of the test part, or of a part of another size.

        Only its size is read. Its cells are taken to have the same shares as in the known rows.
        """
        population = self._evidence.population
        known, codes = population.rows_in(Part.TRAIN, Part.VALIDATION), population.grouping.codes
        if per_known_row is None:
            test = population.rows_in(Part.TEST) if self._needs_label else population.evaluated_rows
            per_known_row = (codes[test] != UNKNOWN).sum() / max((codes[known] != UNKNOWN).sum(), 1)
        weights = weights_among(population, known)
        sums = (group_totals(population, known, weights**k)[self._groups] for k in (1, 2))
        rows = effective_rows(*(each @ self._given for each in sums))
        return np.asarray((self._evidence.independence * per_known_row * rows).clip(min=1))


def _members(evidence: Evidence) -> Any:
    """[row, group]: each row's weight in each group, as a sparse matrix unless there are guesses.

    With guesses, every row counts by its chances, and the rows whose group is known correct the
    guesses' error for all the others. So bad guesses add no bias. This is Robins, Rotnitzky and
    Zhao's augmented estimator.
    """
    grouping, shares, count = evidence.population.grouping, evidence.shares, len(evidence.rows)
    if (guesses := evidence.guesses) is None:
        places, groups = grouping.pairs(evidence.rows)
        shape = count, len(grouping.keys) + 1
        return csr_array((shares[places], (places, groups)), shape=shape)[:, :-1]
    labels, is_known = evidence.labels, grouping.codes[evidence.rows] != UNKNOWN
    known_share = (
        np.bincount(labels, shares * is_known)[labels] / np.bincount(labels, shares)[labels]
    )
    stands_for = np.divide(1, known_share, out=np.zeros(count), where=is_known)[:, None]
    return shares[:, None] * (guesses + stands_for * (grouping.membership(evidence.rows) - guesses))
