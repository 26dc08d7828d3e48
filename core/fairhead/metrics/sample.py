"""Rows to evaluate on, a model's outputs for them, and their distances to the boundary."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from fairhead.common.arrays import Floats, Ints, Mask
from fairhead.common.population import Groups, Population
from fairhead.metrics import auc, confusion
from fairhead.metrics.confusion import RateSet
from fairhead.metrics.intervals.links import RowLinks, Units


@dataclass(frozen=True, eq=False)
class Sample:
    """Rows with their labels and groups. Models on the same sample can be compared row by row."""

    labels: Ints
    class_count: int
    units: Units
    groups: Ints
    group_count: int
    places: Ints | slice = field(default_factory=lambda: slice(None))
    """A row is listed once for each of its groups. These say which row each entry is."""
    _links_by_labels: dict[bytes, tuple[RowLinks, Mask]] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, population: Population, rows: Ints, units: Units | None = None) -> "Sample":
        """The rows as one group. A missing label becomes the first class, as a placeholder."""
        labels = population.labels[rows].clip(0).astype(np.intp)
        units = units or Units.of(population, rows)
        return cls(labels, len(population.classes), units, np.zeros_like(labels), 1)

    def by(self, grouping: Groups, rows: Ints) -> "Sample":
        """The same `rows` by group, with the unknown ones as one more group after the last."""
        places, groups = grouping.pairs(rows)
        count = len(grouping.keys) + 1
        if len(places) == len(rows):
            return replace(self, groups=groups, group_count=count)
        units = replace(self.units.among(places), repeated=True)
        return Sample(self.labels[places], self.class_count, units, groups, count, places)

    def in_any(self, groups: Mask) -> Mask:
        """For each row, listed just once: whether it is in any of these groups."""
        if isinstance(self.places, slice):
            return groups[self.groups]
        return np.bincount(self.places, groups[self.groups]) > 0

    @cached_property
    def links(self) -> RowLinks:
        """One link per row, to its group."""
        return self.units.links((1, self.group_count), self.groups, slice(None))

    def link(self, rates: RateSet, predictions: Ints) -> tuple[RowLinks, Mask]:
        """Links each row to the `rates` that it enters, and says whether it counts as a hit."""
        by_label = [np.flatnonzero(given) for given in rates.given.T]
        width = max(map(len, by_label))
        rate_at = np.full((self.class_count, width), -1)
        hit_at = np.zeros((self.class_count, self.class_count, width), dtype=bool)
        for label, indices in enumerate(by_label):
            rate_at[label, : len(indices)] = indices
            for place, index in enumerate(indices):
                hit_at[label, :, place] = rates.rates[index].hits[label]
        key = rates.given.tobytes()
        if key not in self._links_by_labels:
            rate = rate_at[self.labels]
            linked = rate >= 0
            entries = (rate * self.group_count + self.groups[:, None])[linked]
            rows = np.repeat(np.arange(len(linked)), rates.given.sum(axis=0)[self.labels])
            shape = (len(rates.rates), self.group_count)
            self._links_by_labels[key] = self.units.links(shape, entries, rows), linked
        links, linked = self._links_by_labels[key]
        return links, hit_at[self.labels, predictions][linked]


class Outputs:
    """A model's predictions, margins and rankings, which do not depend on the grouping."""

    def __init__(self, logits: Floats, labels: Ints, class_count: int) -> None:
        if logits.shape != (len(labels), class_count):
            raise ValueError(f"logits of shape {logits.shape} do not fit the rows and classes")
        if not np.isfinite(logits).all():
            raise ValueError("logits that are not finite cannot be scored")
        self.logits = logits.astype(np.float64, copy=False)
        self.predictions = confusion.predict(self.logits)
        self.margins = margins(self.logits)
        self._scored_classes = auc.scored_classes(labels, class_count)

    @cached_property
    def rankings(self) -> dict[int, auc.Ranking]:
        scores = auc.log_odds(self.logits)
        return {label: auc.Ranking.of(scores[label]) for label in self._scored_classes}


def margins(logits: Floats) -> Floats:
    """The largest logit minus the runner-up."""
    logits = logits.astype(np.float64, copy=False)
    if logits.shape[1] == 2:
        return np.abs(logits[:, 1] - logits[:, 0])
    ordered = np.partition(logits, -2, axis=1)
    return ordered[:, -1] - ordered[:, -2]


def shortfalls(logits: Floats, favourable: int) -> Floats:
    """The best other logit minus the favourable one, or 0 where the favourable one wins."""
    logits = logits.astype(np.float64, copy=False)
    best = np.maximum(logits[:, 0], logits[:, 1]) if logits.shape[1] == 2 else logits.max(axis=1)
    return np.asarray(best - logits[:, favourable])
