"""Rows to evaluate on, a model's outputs for them, and their distances to the boundary."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from fairhead.common.arrays import Floats, Ints, Mask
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
    _links_by_labels: dict[bytes, tuple[RowLinks, Mask]] = field(default_factory=dict, init=False)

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
