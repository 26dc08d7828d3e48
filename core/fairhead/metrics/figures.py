"""The figures that a report gives, overall and for each group, and their form in JSON."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from fairhead.common.arrays import Floats
from fairhead.common.population import Grouping
from fairhead.metrics.confusion import families_of
from fairhead.metrics.evaluation import (
    NO_FAVOURABLE,
    NO_POSITIVE,
    NO_ROWS,
    NOBODY_SELECTED,
    Evaluation,
    with_unknown,
)
from fairhead.metrics.intervals.contrasts import Ratios
from fairhead.metrics.intervals.margins import TWO_SIDED, bonferroni, divide, exact
from fairhead.metrics.intervals.measure import Bounded, Undefined
from fairhead.metrics.intervals.table import Table
from fairhead.notions.rates import Rate, recall

if TYPE_CHECKING:
    from fairhead.common.schema import Metric

LACKS_LABEL = Undefined("These rows of the group lack a label value.")
NO_REFERENCE = Undefined(
    "The group has no rows, or none to compare with gets the favourable outcome."
)


@dataclass(frozen=True)
class Intervals:
    """Arrays are [rate, group], and NaN where `otherwise` applies."""

    value: Floats
    low: Floats
    high: Floats
    otherwise: Undefined


@dataclass(frozen=True)
class GroupFigure:
    table: Table
    otherwise: Undefined
    most: float = 1.0

    def intervals(self) -> Intervals:
        return _intervals(self.table, self.otherwise, 0.0, self.most)

    def change_from(self, before: GroupFigure) -> Intervals:
        return _intervals(self.table.minus(before.table), self.otherwise, -self.most, self.most)


def group_figures(evaluation: Evaluation) -> dict[str, GroupFigure | Undefined]:
    """`recall` has a rate for each label; the others have one."""
    tables, decided = evaluation.labelled.by_group, evaluation.decided.by_group
    population = evaluation.population
    figures: dict[str, GroupFigure | Undefined] = {
        "accuracy": GroupFigure(tables.accuracy, Undefined("The group has no labelled rows.")),
        "balanced_accuracy": GroupFigure(tables.balanced_accuracy, LACKS_LABEL),
        "auc": GroupFigure(tables.auc, LACKS_LABEL),
        "selection_rate": NO_POSITIVE,
        "true_positive_rate": NO_POSITIVE,
        "false_positive_rate": NO_POSITIVE,
        "mean_distance": GroupFigure(decided.margin, NO_ROWS, np.inf),
        "recourse_distance": NO_FAVOURABLE,
        "recall": GroupFigure(tables.recall, Undefined("The group has no rows with this label.")),
    }
    if population.positive is not None:
        positive, count = population.positive, len(population.classes)
        figures["selection_rate"] = GroupFigure(decided.selection(positive), NO_ROWS)
        figures["true_positive_rate"] = GroupFigure(
            tables.share(recall(positive, count)),
            Undefined("The group has no rows with the positive label."),
        )
        is_positive = np.arange(count) == positive
        figures["false_positive_rate"] = GroupFigure(
            tables.share(Rate(~is_positive, np.outer(~is_positive, is_positive))),
            Undefined("The group has no rows with another label than the positive one."),
        )
    if population.favourable is not None:
        figures["recourse_distance"] = GroupFigure(
            decided.shortfall(population.favourable),
            Undefined("No row of the group has an unfavourable prediction."),
            np.inf,
        )
    return {name: evaluation.withheld.get(name, figure) for name, figure in figures.items()}


def impact_ratios(evaluation: Evaluation) -> Intervals | Undefined:
    """Each group's rate of the favourable outcome, over the highest of the groups that count."""
    if (favourable := evaluation.population.favourable) is None:
        return NO_FAVOURABLE
    table = evaluation.decided.by_group.selection(favourable)
    return ratios_to_highest(table, evaluation.grouping)


def ratios_to_highest(table: Table, grouping: Grouping) -> Intervals | Undefined:
    compared, families = with_unknown(grouping.in_impact_ratio), families_of(grouping)
    # [group, reference]. Rows of unknown group are set against the highest of all.
    references = families.T @ families
    references[-1] = True
    references &= compared & (table.value > 0)
    if not references.any():
        return NOBODY_SELECTED
    ratios = Ratios(table, table.rows > 0)
    itself = np.eye(len(references), dtype=bool)

    def bound(z: float) -> Floats:
        terms = ratios.terms(np.array([0]), -z)
        bounds = np.where(itself, 1.0, np.copysign(terms.margin, z) - terms.value)
        return np.asarray(bounds.min(axis=2, where=references, initial=np.inf))

    value = divide(table.value, np.where(references, table.value, 0).max(axis=1))
    high = bound(bonferroni(TWO_SIDED, int(references[:-1].sum(axis=1).max())))
    high = np.where(compared, np.minimum(high, 1), high)
    otherwise = NO_ROWS if references.any(axis=1).all() else NO_REFERENCE
    return Intervals(
        value, np.clip(bound(-TWO_SIDED), 0, value), np.maximum(high, value), otherwise
    )


def _intervals(table: Table, otherwise: Undefined, least: float, most: float) -> Intervals:
    low, high = (np.clip(table.bound(z), least, most) for z in (-TWO_SIDED, TWO_SIDED))
    return Intervals(table.value, low, high, otherwise)


Json = dict[str, Any]


def figure(metric: Bounded | Undefined) -> Metric:
    if isinstance(metric, Undefined):
        return {"value": None, "reason": metric.reason}
    return _interval(metric.value, metric.bound(-TWO_SIDED), metric.bound(TWO_SIDED))


def group_figure(intervals: Intervals | Undefined, group: int, rate: int = 0) -> Metric:
    if isinstance(intervals, Undefined):
        return figure(intervals)
    place = rate, group
    if math.isnan(intervals.value[place]):
        return figure(intervals.otherwise)
    return _interval(intervals.value[place], intervals.low[place], intervals.high[place])


def _interval(value: float, low: float, high: float) -> Metric:
    if not (math.isfinite(low) and math.isfinite(high)):
        raise FloatingPointError(f"the interval of {value} is not finite")
    return {"value": exact(value), "low": exact(low), "high": exact(high)}
