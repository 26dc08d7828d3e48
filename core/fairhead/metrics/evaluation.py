"""Every metric of a model, with its bounds."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from fairhead.arrays import Floats, Ints, Mask
from fairhead.metrics import confusion
from fairhead.metrics.confusion import RateSet
from fairhead.metrics.contrasts import Floors, Ranges, Ratios
from fairhead.metrics.layout import Units
from fairhead.metrics.measure import Measure, Undefined
from fairhead.metrics.sample import Outputs, Sample
from fairhead.metrics.table import Table
from fairhead.metrics.tabulation import Tabulation
from fairhead.notions import NOTIONS, Notion, rates
from fairhead.population import Grouping, Population

UNBOUNDED = (0.0, math.inf)
NO_ROWS = Undefined("There are no rows.")
ONE_LABEL = Undefined("Fewer than two label values occur in these rows.")
NO_POSITIVE = Undefined("The spec names no positive class.")
NO_FAVOURABLE = Undefined("The spec names no favourable class.")
NO_PAIR = Undefined("Fewer than two groups have enough rows to be compared.")


@dataclass(frozen=True, eq=False)
class Evaluation:
    """One model, on some rows, by one grouping."""

    population: Population
    grouping: Grouping
    notion: Notion
    overall: Tabulation
    by_group: Tabulation
    """Its last group holds the rows whose group is unknown."""
    withheld: Mapping[str, Undefined] = field(default_factory=dict)
    """Figures that would mean nothing, where the outputs only stand in for a network's logits."""

    @cached_property
    def metrics(self) -> dict[str, Measure | Undefined]:
        metrics = {
            "accuracy": _smooth(self.overall.accuracy, NO_ROWS),
            "balanced_accuracy": _smooth(self.overall.balanced_accuracy, ONE_LABEL),
            "auc": _smooth(self.overall.auc, ONE_LABEL),
            **{notion.metric: self.fairness(notion) for notion in NOTIONS.values()},
            "impact_ratio": self._impact_ratio(),
            "margin_gap": _gap(self.by_group.margin, self.large_groups, UNBOUNDED),
            "robustness": _smooth(self.overall.margin, NO_ROWS, UNBOUNDED),
        }
        metrics = {name: self.withheld.get(name, metric) for name, metric in metrics.items()}
        balanced, fairness = metrics["balanced_accuracy"], metrics[self.notion.metric]
        if isinstance(balanced, Undefined):
            return {**metrics, "af": balanced}
        if isinstance(fairness, Undefined):
            return {**metrics, "af": fairness}
        return {**metrics, "af": balanced.plus(fairness, self.notion.sign)}

    @cached_property
    def large_groups(self) -> Mask:
        """[1, group]: those that qualify for a figure over all their rows."""
        every_label = RateSet.of([rates.accuracy(len(self.population.classes))])
        return every_label.qualifying(self.grouping.judged)

    @cached_property
    def selection(self) -> Table | None:
        positive, count = self.population.positive, len(self.population.classes)
        return None if positive is None else self.by_group.share(rates.selection(positive, count))

    def fairness(self, notion: Notion) -> Measure | Undefined:
        wanted = confusion.rates_of(notion, len(self.population.classes), self.population.positive)
        if wanted is None:
            return NO_POSITIVE
        qualifying = wanted.qualifying(self.grouping.judged)
        if notion.form == "distance":
            return self._relative_gap(np.asarray(qualifying.all(axis=0, keepdims=True)))
        table = self.by_group.shares(wanted)
        return _gap(table, qualifying) if notion.form == "gap" else _floor(table, qualifying)

    def _impact_ratio(self) -> Measure | Undefined:
        if self.selection is None:
            return NO_POSITIVE
        gap = _gap(self.selection, self.large_groups)
        if isinstance(gap, Undefined) or gap.contrasts is None:
            return gap
        compared = gap.contrasts.compared
        if not self.selection.value[compared].any():
            return Undefined("No row of the compared groups is predicted positive.")
        return replace(gap, contrasts=Ratios(self.selection, compared), sign=-1)

    def _relative_gap(self, qualifying: Mask) -> Measure | Undefined:
        favourable = self.population.favourable
        if favourable is None:
            return NO_FAVOURABLE
        if qualifying.sum() < 2:
            return NO_PAIR
        table = self.by_group.shortfall(favourable)
        if (qualifying & (table.rows > 0)).sum() < 2:
            return Undefined("Fewer than two compared groups have an unfavourable prediction.")
        among = qualifying[0, self.by_group.sample.groups]
        pooled = self.overall.shortfall(favourable, among).only()
        if pooled.value == 0:
            return Undefined("Every unfavourable prediction lies on the boundary.")
        gap = _gap(table.over(pooled.value), qualifying, UNBOUNDED)
        if isinstance(gap, Undefined):
            return gap
        # The pooled mean is an estimate too. This term is zero, and carries its error.
        slope = -gap.value / pooled.value
        return replace(gap, smooth=pooled.times(slope, plus=-slope * pooled.value))


def evaluate(
    population: Population, rows: Ints, models: Sequence[Floats], notion: Notion
) -> list[list[Evaluation]]:
    """For each model's logits, its evaluation by the population's grouping, then by each view."""
    labels, class_count = confusion.labels_of(population, rows), len(population.classes)
    everyone = Sample(labels, class_count, Units.of(population, rows), np.zeros_like(labels), 1)
    groupings = (population.grouping, *population.views)
    samples = [
        replace(everyone, groups=confusion.groups_of(each, rows), group_count=len(each.keys) + 1)
        for each in groupings
    ]

    def evaluations(logits: Floats) -> list[Evaluation]:
        outputs = Outputs(logits, labels, class_count)
        overall = Tabulation(everyone, outputs)
        return [
            Evaluation(population, grouping, notion, overall, Tabulation(sample, outputs))
            for grouping, sample in zip(groupings, samples, strict=True)
        ]

    return [evaluations(logits) for logits in models]


def _smooth(
    table: Table, otherwise: Undefined, limits: tuple[float, float] = (0.0, 1.0)
) -> Measure | Undefined:
    return otherwise if np.isnan(table.value).any() else Measure(table.only(), limits=limits)


def _gap(
    table: Table, qualifying: Mask, limits: tuple[float, float] = (0.0, 1.0)
) -> Measure | Undefined:
    wanted = _in_pairs(qualifying)
    compared = _in_pairs(wanted & ~np.isnan(table.value))
    if not compared.any():
        return NO_PAIR
    complete = np.array_equal(compared, wanted)
    return Measure(contrasts=Ranges(table, compared), limits=limits, complete=complete)


def _floor(table: Table, qualifying: Mask) -> Measure | Undefined:
    compared = qualifying & ~np.isnan(table.value)
    if not compared.any():
        return Undefined("No cell has enough rows.")
    complete = np.array_equal(compared, qualifying)
    return Measure(contrasts=Floors(table, compared), sign=-1, complete=complete)


def _in_pairs(entries: Mask) -> Mask:
    paired: Mask = entries & (entries.sum(axis=1, keepdims=True) >= 2)
    return paired
