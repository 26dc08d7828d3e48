"""Every metric of a model, with its bounds."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from fairhead.common.arrays import Floats, Ints, Mask
from fairhead.common.population import UNKNOWN, Grouping, Population
from fairhead.metrics import confusion
from fairhead.metrics.confusion import RateSet, families_of
from fairhead.metrics.intervals.contrasts import Floors, Ranges, Ratios
from fairhead.metrics.intervals.links import Units
from fairhead.metrics.intervals.margins import Estimate, add
from fairhead.metrics.intervals.measure import Measure, Undefined
from fairhead.metrics.intervals.table import Table
from fairhead.metrics.sample import Outputs, Sample
from fairhead.metrics.tabulation import Tabulation
from fairhead.notions import NOTIONS, Notion, rates

UNBOUNDED = (0.0, math.inf)
NO_ROWS = Undefined("There are no rows.")
ONE_LABEL = Undefined("Fewer than two label values occur in these rows.")
NO_POSITIVE = Undefined("The spec names no positive class.")
NO_FAVOURABLE = Undefined("The spec names no favourable class.")
NOBODY_SELECTED = Undefined("No row of the compared groups gets the favourable outcome.")
NO_PAIR = Undefined("Fewer than two groups have enough rows to be compared.")
NEED_NO_LABEL = frozenset(
    ("demographic_parity_gap", "impact_ratio", "recourse_gap", "margin_gap", "robustness")
)


@dataclass(frozen=True, eq=False)
class Tables:
    """One model's figures on one set of rows."""

    rows: Ints
    overall: Tabulation
    by_group: Tabulation
    """Its last group holds the rows whose group is unknown."""


@dataclass(frozen=True, eq=False)
class Evaluation:
    """One model, on some rows, by one grouping."""

    population: Population
    grouping: Grouping
    notion: Notion
    labelled: Tables
    """The tables of the rows that have a label."""
    decided: Tables
    """The tables of all rows. Missing labels are placeholders, so read no figure that uses them."""
    withheld: Mapping[str, Undefined] = field(default_factory=dict)
    """Figures that an audit cannot give, for lack of labels or of a network's logits."""

    @cached_property
    def metrics(self) -> dict[str, Measure | Undefined]:
        labelled, decided = self.labelled.overall, self.decided
        large = with_unknown(self.grouping.judged.decision_groups)
        metrics = {
            "accuracy": _smooth(labelled.accuracy, NO_ROWS),
            "balanced_accuracy": _smooth(labelled.balanced_accuracy, ONE_LABEL),
            "auc": _smooth(labelled.auc, ONE_LABEL),
            **{notion.metric: self.fairness(notion) for notion in NOTIONS.values()},
            "impact_ratio": self._impact_ratio(),
            "margin_gap": self._gap(decided.by_group.margin, large, UNBOUNDED),
            "robustness": _smooth(decided.overall.margin, NO_ROWS, UNBOUNDED),
        }
        if self.population.error_costs is not None:
            metrics["savings"] = self._savings(self.population.error_costs)
        metrics = {name: self.withheld.get(name, metric) for name, metric in metrics.items()}
        balanced, fairness = metrics["balanced_accuracy"], metrics[self.notion.metric]
        if isinstance(balanced, Undefined):
            return {**metrics, "af": balanced}
        if isinstance(fairness, Undefined):
            return {**metrics, "af": fairness}
        return {**metrics, "af": balanced.plus(fairness, self.notion.sign)}

    def metric(self, name: str) -> Measure | Undefined:
        """One of `metrics`. Those that compare groups take far less time than all together."""
        if name in self.withheld:
            return self.withheld[name]
        if notion := next((each for each in NOTIONS.values() if each.metric == name), None):
            return self.fairness(notion)
        return self._impact_ratio() if name == "impact_ratio" else self.metrics[name]

    @property
    def values(self) -> dict[str, float | None]:
        """Each metric without its bounds, or None where it is undefined."""
        return {n: None if isinstance(m, Undefined) else m.value for n, m in self.metrics.items()}

    @property
    def row_count(self) -> int:
        return len(self.decided.overall.sample.labels)

    @property
    def labelled_count(self) -> int:
        return len(self.labelled.overall.sample.labels)

    @cached_property
    def constant_prediction(self) -> int | None:
        """The class that nearly every row is given, if there is one."""
        decisions = self.decided.overall.weight_sums[0].sum(axis=0)
        if np.count_nonzero(decisions) == 1:
            return int(decisions.argmax())
        counts = self.labelled.overall.weight_sums[0]
        return confusion.constant_prediction(counts, self.population.evenness, decisions)

    @cached_property
    def mean_cost(self) -> Measure | Undefined:
        """The cost of the errors per labelled row."""
        costs = self.population.error_costs
        if costs is None or not self.labelled_count:
            return NO_ROWS
        errors = (self._share(label, 1 - label).times(costs[label]) for label in (0, 1))
        return Measure(add(*errors), limits=(0.0, float(costs.max())))

    @cached_property
    def large_groups(self) -> Mask:
        """Which groups have enough labelled rows to compare their accuracy, as [1, group]."""
        every_label = RateSet.of([rates.accuracy(len(self.population.classes))])
        return every_label.qualifying(self.grouping.judged)

    def tables_for(self, wanted: RateSet) -> Tables:
        return self.labelled if wanted.need_label else self.decided

    def fairness(self, notion: Notion) -> Measure | Undefined:
        wanted = confusion.rates_of(notion, len(self.population.classes), self.population.positive)
        if wanted is None:
            return NO_POSITIVE
        qualifying = wanted.qualifying(self.grouping.judged)
        if notion.form == "distance":
            return self._relative_gap(np.asarray(qualifying.all(axis=0, keepdims=True)))
        table = self.tables_for(wanted).by_group.shares(wanted)
        return self._gap(table, qualifying) if notion.form == "gap" else _floor(table, qualifying)

    def _gap(
        self, table: Table, qualifying: Mask, limits: tuple[float, float] = (0.0, 1.0)
    ) -> Measure | Undefined:
        families = families_of(self.grouping)
        wanted = in_pairs(qualifying, families)
        compared = in_pairs(wanted & ~np.isnan(table.value), families)
        if not compared.any():
            return NO_PAIR
        ranges, complete = Ranges(table, compared, families), np.array_equal(compared, wanted)
        return Measure(contrasts=ranges, limits=limits, complete=complete)

    def _share(self, label: int, *predictions: int) -> Estimate:
        """The share of all labelled rows that have this label and one of these predictions."""
        hits = np.outer(np.arange(2) == label, np.isin((0, 1), predictions))
        return self.labelled.overall.share(rates.Rate(np.ones(2, dtype=bool), hits)).only()

    def _savings(self, costs: Floats) -> Measure | Undefined:
        """Against one decision for everyone: the one that is wrong on the `cheap` label."""
        at_stake = costs * self.labelled.overall.weight_sums[0].sum(axis=1)
        if not at_stake.all():
            return ONE_LABEL
        cheap = int(at_stake.argmin())
        recall = self.labelled.overall.share(rates.recall(cheap, 2)).only()
        errors, rows = self._share(1 - cheap, cheap), self._share(cheap, 0, 1)
        scale = costs[1 - cheap] / costs[cheap] / rows.value
        # The cheap label's share is an estimate too. This term is zero, and carries its error.
        slope = scale * errors.value / rows.value
        error = rows.times(slope, plus=-slope * rows.value)
        return Measure(add(recall, errors.times(-scale), error), limits=(-math.inf, 1.0))

    def _impact_ratio(self) -> Measure | Undefined:
        if self.population.favourable is None:
            return NO_FAVOURABLE
        table = self.decided.by_group.selection(self.population.favourable)
        gap = self._gap(table, with_unknown(self.grouping.in_impact_ratio))
        if isinstance(gap, Undefined) or gap.contrasts is None:
            return gap
        compared = gap.contrasts.compared
        if not table.value[compared].any():
            return NOBODY_SELECTED
        return replace(gap, contrasts=Ratios(table, compared, gap.contrasts.families), sign=-1)

    def _relative_gap(self, qualifying: Mask) -> Measure | Undefined:
        favourable, tables = self.population.favourable, self.decided
        if favourable is None:
            return NO_FAVOURABLE
        if qualifying.sum() < 2:
            return NO_PAIR
        table = tables.by_group.shortfall(favourable)
        if (qualifying & (table.rows > 0)).sum() < 2:
            return Undefined("Fewer than two compared groups have an unfavourable prediction.")
        among = tables.by_group.sample.in_any(qualifying[0])
        pooled = tables.overall.shortfall(favourable, among).only()
        if pooled.value == 0:
            return Undefined("Every unfavourable prediction lies on the boundary.")
        gap = self._gap(table.over(pooled.value), qualifying, UNBOUNDED)
        if isinstance(gap, Undefined):
            return gap
        # The pooled mean is an estimate too. This term is zero, and carries its error.
        slope = -gap.value / pooled.value
        return replace(gap, smooth=pooled.times(slope, plus=-slope * pooled.value))


def evaluate(
    population: Population,
    rows: Ints,
    models: Sequence[Floats],
    notion: Notion,
    groupings: Sequence[Grouping] | None = None,
    withheld: Mapping[str, Undefined] | None = None,
) -> list[list[Evaluation]]:
    """For each model's logits, its evaluation by each grouping.

    The default groupings are the population's own, then its views. Rows without a label count in
    the figures that need none.
    """
    groupings = groupings or (population.grouping, *population.views)
    known, units = population.labels[rows] != UNKNOWN, Units.of(population, rows)

    def tabulate(members: Mask) -> list[list[Tables]]:
        everyone = Sample.of(population, rows[members], units.among(members))
        samples = [everyone.by(each, rows[members]) for each in groupings]
        tables = []
        for logits in models:
            if len(logits) != len(rows):
                raise ValueError(f"logits of shape {logits.shape} do not fit the rows")
            outputs = Outputs(logits[members], everyone.labels, everyone.class_count)
            overall = Tabulation(everyone, outputs)
            tables.append(
                [Tables(rows[members], overall, Tabulation(each, outputs)) for each in samples]
            )
        return tables

    labelled = tabulate(known)
    decided = labelled if known.all() else tabulate(np.ones_like(known))
    return [
        [
            Evaluation(population, grouping, notion, of_labelled, of_decided, withheld or {})
            for grouping, of_labelled, of_decided in zip(groupings, *of_model, strict=True)
        ]
        for of_model in zip(labelled, decided, strict=True)
    ]


def with_unknown(groups: Mask) -> Mask:
    """Appends False for the unknown group, which is never compared. The shape is [1, group]."""
    return np.append(groups, False)[None]


def _smooth(
    table: Table, otherwise: Undefined, limits: tuple[float, float] = (0.0, 1.0)
) -> Measure | Undefined:
    return otherwise if np.isnan(table.value).any() else Measure(table.only(), limits=limits)


def _floor(table: Table, qualifying: Mask) -> Measure | Undefined:
    compared = qualifying & ~np.isnan(table.value)
    if not compared.any():
        return Undefined("No cell has enough rows.")
    complete = np.array_equal(compared, qualifying)
    return Measure(contrasts=Floors(table, compared), sign=-1, complete=complete)


def in_pairs(entries: Mask, families: Mask) -> Mask:
    """The `entries` [rate, group] that have another of their rate and family beside them."""
    paired: Mask = entries & ((entries.astype(np.intp) @ families.T >= 2) @ families)
    return paired
