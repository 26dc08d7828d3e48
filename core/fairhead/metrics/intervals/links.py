"""Links rows to the entries of a [rate, group] table, and tracks which rows are dependent."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fairhead.common.arrays import Floats, Ints, Mask
from fairhead.common.population import Population
from fairhead.common.sampling import effective_rows, given_weights, relative


@dataclass(frozen=True)
class Units:
    """The independent units among some rows: their clusters, or else the rows themselves."""

    codes: Ints
    count: int
    weights: Floats
    """Each row's weight, as the dataset gives it."""
    clustered: bool
    repeated: bool = False
    """Whether a row is listed more than once, because it is in several groups."""

    @classmethod
    def of(cls, population: Population, rows: Ints) -> "Units":
        weights = given_weights(population, rows)
        if population.clusters is None:
            return cls(np.arange(len(rows)), len(rows), weights, clustered=False)
        distinct, codes = np.unique(population.clusters[rows], return_inverse=True)
        return cls(codes, len(distinct), weights, clustered=len(distinct) < len(rows))

    def among(self, members: Mask | Ints) -> "Units":
        """Selects some rows. Units keep their codes, so subsets' estimates can be combined."""
        return replace(self, codes=self.codes[members], weights=self.weights[members])

    def links(self, shape: tuple[int, int], entries: Ints, rows: Ints | slice) -> "RowLinks":
        """Links each of `rows`, which may repeat, to its one of `entries`."""
        weights = relative(self.weights)[rows]
        units = self.codes[rows]
        return RowLinks(shape, entries, weights, units, self.count, self.clustered, self.repeated)


@dataclass(frozen=True, eq=False)
class RowLinks:
    """A list of links, each from one row to one entry. Methods take one number per link."""

    shape: tuple[int, int]
    entries: Ints
    """Flat indices into the table."""
    weights: Floats
    units: Ints
    unit_count: int
    clustered: bool
    repeated: bool = False

    def total(self, values: Floats | Mask | None = None) -> Floats:
        return self._by_entry(self.entries, values)

    @cached_property
    def rows(self) -> Floats:
        return self.total()

    @cached_property
    def weight(self) -> Floats:
        return self.total(self.weights)

    @cached_property
    def effective(self) -> Floats:
        """Each entry's effective sample size under the weights, ignoring clusters."""
        return effective_rows(self.weight, self.total(self.weights * self.weights))

    def effective_among(self, members: Mask) -> Floats:
        weights = self.weights * members
        return effective_rows(self.total(weights), self.total(weights * weights))

    def total_of_squares(self, values: Floats | Mask) -> Floats:
        """Values are summed within each unit before they are squared."""
        entries, sums = self._pooled(values)
        return self._by_entry(entries, sums * sums)

    def contributors(self, values: Floats) -> Floats:
        """The effective number of units in the total of squares. It is 1 if one dominates."""
        entries, sums = self._pooled(values)
        squares = sums * sums
        fourths = self._by_entry(entries, squares * squares)
        return self._by_entry(entries, squares) ** 2 / np.where(fourths > 0, fourths, np.nan)

    def independent(self, members: Mask | None = None) -> Floats:
        """The members' effective sample size, if the rows of a cluster were all identical."""
        if members is None and not self.clustered:
            return self.effective
        weights = self.weights if members is None else self.weights * members
        return effective_rows(self.total(weights), self.total_of_squares(weights))

    def by_unit(self, values: Floats, factors: Floats) -> Floats:
        """Each unit's part in the sum of the entries times `factors` [rate, group]."""
        scaled = values * factors.ravel()[self.entries]
        return np.bincount(self.units, scaled, self.unit_count).astype(np.float64, copy=False)

    def products_between_groups(self, values: Floats, rate: int) -> Floats:
        """[group, group]: the sum over units of the product of their totals in two groups."""
        from scipy.sparse import csr_array  # slow to import, and seldom needed

        group_count, links = self.shape[1], self._links_by_rate[rate]
        place = (self.units[links], self.entries[links] % group_count)
        sums = csr_array((values[links], place), shape=(self.unit_count, group_count))
        return np.asarray((sums.T @ sums).toarray())

    def _pooled(self, values: Floats | Mask) -> tuple[Ints, Floats]:
        if not self.clustered:
            return self.entries, values.astype(np.float64, copy=False)
        slots, _, entries = self._slots
        return entries, np.bincount(slots, values).astype(np.float64, copy=False)

    def _by_entry(self, entries: Ints, values: Floats | Ints | Mask | None) -> Floats:
        totals = np.bincount(entries, values, self.shape[0] * self.shape[1])
        return totals.astype(np.float64, copy=False).reshape(self.shape)

    @cached_property
    def _slots(self) -> tuple[Ints, Ints, Ints]:
        """Each link's index into the distinct (unit, entry) pairs, then those pairs in order."""
        size = self.shape[0] * self.shape[1]
        pairs, slots = np.unique(self.units * size + self.entries, return_inverse=True)
        return slots, pairs // size, pairs % size

    @cached_property
    def spans_groups(self) -> bool:
        """Whether some unit has rows in two groups for one rate."""
        if self.repeated or not self.clustered:
            return self.repeated
        _, units, entries = self._slots
        return bool(((np.diff(units) == 0) & (np.diff(entries // self.shape[1]) == 0)).any())

    @cached_property
    def _links_by_rate(self) -> list[Ints]:
        rates = self.entries // self.shape[1]
        ends = np.bincount(rates, minlength=self.shape[0]).cumsum()
        return list(np.split(np.argsort(rates, kind="stable"), ends[:-1]))
