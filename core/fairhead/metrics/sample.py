"""Rows to evaluate on, and a model's outputs for them."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from fairhead.arrays import Floats, Ints, Mask
from fairhead.metrics import auc, confusion, distances
from fairhead.metrics.confusion import RateSet
from fairhead.metrics.layout import Layout, Units


@dataclass(frozen=True, eq=False)
class Sample:
    """Rows sorted into groups. Models that share a sample share its layouts, and can be paired."""

    labels: Ints
    class_count: int
    units: Units
    groups: Ints
    group_count: int
    _layouts: dict[bytes, tuple[Layout, Mask]] = field(default_factory=dict, init=False)

    @cached_property
    def layout(self) -> Layout:
        """One link per row, to its group."""
        return self.units.layout((1, self.group_count), self.groups, slice(None))

    def link(self, rates: RateSet, predictions: Ints) -> tuple[Layout, Mask]:
        """The layout of `rates`, and whether each link's row is a hit."""
        by_label = [np.flatnonzero(given) for given in rates.given.T]
        width = max(map(len, by_label))
        rate_at = np.full((self.class_count, width), -1)
        hit_at = np.zeros((self.class_count, self.class_count, width), dtype=bool)
        for label, indices in enumerate(by_label):
            rate_at[label, : len(indices)] = indices
            for place, index in enumerate(indices):
                hit_at[label, :, place] = rates.rates[index].hits[label]
        key = rates.given.tobytes()
        if key not in self._layouts:
            rate = rate_at[self.labels]
            linked = rate >= 0
            entries = (rate * self.group_count + self.groups[:, None])[linked]
            rows = np.repeat(np.arange(len(linked)), rates.given.sum(axis=0)[self.labels])
            shape = (len(rates.rates), self.group_count)
            self._layouts[key] = self.units.layout(shape, entries, rows), linked
        layout, linked = self._layouts[key]
        return layout, hit_at[self.labels, predictions][linked]


class Outputs:
    """What is read off a model's logits, whatever the grouping."""

    def __init__(self, logits: Floats, labels: Ints, class_count: int) -> None:
        if logits.shape != (len(labels), class_count):
            raise ValueError(f"logits of shape {logits.shape} do not fit the rows and classes")
        if not np.isfinite(logits).all():
            raise ValueError("logits that are not finite cannot be scored")
        self.logits = logits.astype(np.float64, copy=False)
        self.predictions = confusion.predict(self.logits)
        self.margins = distances.margins(self.logits)
        self._scored_classes = auc.scored_classes(labels, class_count)

    @cached_property
    def rankings(self) -> dict[int, auc.Ranking]:
        scores = auc.log_odds(self.logits)
        return {label: auc.Ranking.of(scores[label]) for label in self._scored_classes}
