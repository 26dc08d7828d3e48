"""One model's per-group figures on one sample."""

from functools import cached_property

import numpy as np

from fairhead.common.arrays import Floats, Mask
from fairhead.metrics import confusion
from fairhead.metrics.auc import Ranking
from fairhead.metrics.confusion import Counts, RateSet
from fairhead.metrics.intervals import table
from fairhead.metrics.intervals.links import RowLinks
from fairhead.metrics.intervals.table import Table
from fairhead.metrics.sample import Outputs, Sample, shortfalls
from fairhead.notions import rates


def area_under_curve(links: RowLinks, ranking: Ranking, is_positive: Mask) -> Table:
    """Each entry's AUC. There is one link for each of the ranked rows."""
    area, influence = ranking.auc(is_positive, links.weights, links.entries, links.shape[1])
    sides = is_positive, ~is_positive
    most = np.add(*map(links.effective_among, sides))
    rarer = np.minimum(*map(links.independent, sides))
    return table.bounded(links, area[None], influence, most, rarer)


class Tabulation:
    def __init__(self, sample: Sample, outputs: Outputs) -> None:
        self.sample = sample
        self.outputs = outputs
        if sample.units.repeated:
            self.outputs = Outputs(outputs.logits[sample.places], sample.labels, sample.class_count)
        self._tables: dict[tuple[bytes, bytes, bytes], Table] = {}
        self._shortfalls: dict[int, Table] = {}

    def shares(self, wanted: RateSet) -> Table:
        key = (wanted.given.tobytes(), wanted.hit_cells.tobytes(), wanted.starts.tobytes())
        if key not in self._tables:
            self._tables[key] = table.shares(*self.sample.link(wanted, self.outputs.predictions))
        return self._tables[key]

    def share(self, rate: rates.Rate) -> Table:
        return self.shares(RateSet.of([rate]))

    @cached_property
    def counts(self) -> Counts:
        """Rows by [group, label, prediction]."""
        return self._count(None)

    @cached_property
    def weight_sums(self) -> Counts:
        """The same as `counts`, but as sums of weights. The rates are ratios of these."""
        return self._count(self.sample.units.weights)

    def selection(self, prediction: int) -> Table:
        return self.share(rates.selection(prediction, self.sample.class_count))

    @cached_property
    def accuracy(self) -> Table:
        return self.share(rates.accuracy(self.sample.class_count))

    @cached_property
    def recall(self) -> Table:
        """[label, group]"""
        count = self.sample.class_count
        return self.shares(RateSet.of([rates.recall(label, count) for label in range(count)]))

    @cached_property
    def balanced_accuracy(self) -> Table:
        """The mean recall over the sample's labels. It is undefined for a group that lacks one."""
        recall = self.recall
        present = recall.rows.sum(axis=1) > 0
        if present.sum() < 2:
            return self._undefined()
        return table.average(
            self.sample.links,
            recall.value[present],
            recall.variance[present],
            lambda z: recall.margin(z)[present],
            recall.influence / present.sum(),
        )

    @cached_property
    def auc(self) -> Table:
        labels, links = self.sample.labels, self.sample.links
        rankings = self.outputs.rankings.items()
        parts = [area_under_curve(links, ranking, labels == label) for label, ranking in rankings]
        if len(parts) < 2:
            return parts[0] if parts else self._undefined()
        return table.average(
            links,
            np.concatenate([part.value for part in parts]),
            np.concatenate([part.variance for part in parts]),
            lambda z: np.concatenate([part.margin(z) for part in parts]),
            np.mean([part.influence for part in parts], axis=0),
        )

    @cached_property
    def margin(self) -> Table:
        everyone = np.ones(len(self.sample.labels), dtype=bool)
        return table.means(self.sample.links, self.outputs.margins, everyone)

    def shortfall(self, favourable: int, among: Mask | None = None) -> Table:
        """The mean distance to `favourable` of the rows that are not given it."""
        if among is None and favourable in self._shortfalls:
            return self._shortfalls[favourable]
        refused = self.outputs.predictions != favourable
        distances = shortfalls(self.outputs.logits, favourable)
        if among is not None:
            return table.means(self.sample.links, distances, refused & among)
        self._shortfalls[favourable] = table.means(self.sample.links, distances, refused)
        return self._shortfalls[favourable]

    def _count(self, weights: Floats | None) -> Counts:
        s, predictions = self.sample, self.outputs.predictions
        return confusion.count(
            s.groups, s.labels, predictions, s.group_count, s.class_count, weights
        )

    def _undefined(self) -> Table:
        nobody = np.zeros(len(self.sample.labels), dtype=bool)
        return table.means(self.sample.links, self.outputs.margins, nobody)
