"""The `test` and `fit` sections: baseline, model, and the change from one to the other."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from fairhead.common.arrays import Ints, Mask
from fairhead.common.population import Grouping, Part
from fairhead.common.schema import Metric
from fairhead.metrics.evaluation import Evaluation
from fairhead.metrics.figures import Intervals, figure, group_figure, group_figures, impact_ratios
from fairhead.metrics.intervals.measure import Undefined, change
from fairhead.metrics.wording import key_of
from fairhead.report import schema


@dataclass(frozen=True)
class Pair:
    """Both models on the same rows, by one grouping."""

    baseline: Evaluation
    model: Evaluation


def section(
    model: Sequence[Evaluation],
    baseline: Sequence[Evaluation] | None = None,
    original: Sequence[Evaluation] | None = None,
) -> schema.Section:
    """Each argument lists one model's evaluations: the constrained grouping, then the views."""

    def side(evaluations: Sequence[Evaluation] | None) -> schema.Evaluation | None:
        return None if evaluations is None else _with_views(list(map(_side, evaluations)))

    def change_from(before: Sequence[Evaluation] | None) -> schema.Evaluation | None:
        return None if before is None else _with_views(list(map(_change, map(Pair, before, model))))

    found: schema.Section = {
        "rows": model[0].row_count,
        "labelled_rows": model[0].labelled_count,
        "baseline": side(baseline),
        "model": _with_views(list(map(_side, model))),
        "change": change_from(baseline),
    }
    if original:
        found |= {"original": side(original), "change_from_original": change_from(original)}
    return found


def _with_views(groupings: list[schema.Evaluation]) -> schema.Evaluation:
    return {**groupings[0], "views": groupings[1:]}


def _side(evaluation: Evaluation) -> schema.Evaluation:
    figures = {
        name: each if isinstance(each, Undefined) else each.intervals()
        for name, each in group_figures(evaluation).items()
    }
    figures["impact_ratio"] = impact_ratios(evaluation)
    metrics = {name: figure(metric) for name, metric in evaluation.metrics.items()}
    return _grouped(evaluation, metrics, figures, with_predictions=True)


def _change(pair: Pair) -> schema.Evaluation:
    before, after = group_figures(pair.baseline), group_figures(pair.model)
    figures: dict[str, Intervals | Undefined] = {}
    for name, new in after.items():
        old = before[name]
        if isinstance(new, Undefined):
            figures[name] = new
        else:
            figures[name] = old if isinstance(old, Undefined) else new.change_from(old)
    metrics = {
        name: figure(change(metric, pair.baseline.metrics[name]))
        for name, metric in pair.model.metrics.items()
    }
    return _grouped(pair.model, metrics, figures, with_predictions=False)


def _grouped(
    evaluation: Evaluation,
    metrics: dict[str, Metric],
    figures: Mapping[str, Intervals | Undefined],
    *,
    with_predictions: bool,
) -> schema.Evaluation:
    grouping, counts = evaluation.grouping, evaluation.labelled.by_group.counts
    rows = evaluation.decided.by_group.counts.sum(axis=(1, 2))
    unknown = len(grouping.keys)
    small = np.vstack([small_cells(grouping), np.ones(counts.shape[1], dtype=bool)])

    def cell(group: int, label: int) -> schema.Cell:
        found: schema.Cell = {
            "label": evaluation.population.classes[label],
            "rows": int(counts[group, label].sum()),
            "left_out": bool(small[group, label]),
            "recall": group_figure(figures["recall"], group, label),
        }
        if with_predictions:
            found["predicted"] = counts[group, label].tolist()
        if evaluation.population.weights is not None:
            # These are the sums that the cell's rates come from, in the dataset's own unit.
            tables = evaluation.labelled.by_group
            found["weight"] = float(tables.weight_sums[group, label].sum())
            if with_predictions:
                found["predicted_weight"] = tables.weight_sums[group, label].tolist()
            found["effective_rows"] = float(tables.recall.links.effective[label, group])
        return found

    def entry(group: int) -> schema.Group:
        return {
            "key": None if group == unknown else key_of(grouping, group),
            "rows": int(rows[group]),
            "labelled_rows": int(counts[group].sum()),
            "left_out": group == unknown or not grouping.judged.decision_groups[group],
            "few_labels": not evaluation.large_groups[0, group],
            "cells": [cell(group, label) for label in range(counts.shape[1])],
            "metrics": {
                name: group_figure(intervals, group)
                for name, intervals in figures.items()
                if name != "recall"
            },
        }

    return {
        "attributes": list(grouping.attributes),
        "metrics": metrics,
        "groups": [entry(group) for group in range(unknown)],
        "unknown": entry(unknown) if rows[unknown] else None,
    }


def count_parts(parts: Ints) -> dict[str, int]:
    counts = np.bincount(parts, minlength=len(Part))
    return {"total": int(counts.sum()), **{part.name.lower(): int(counts[part]) for part in Part}}


def small_cells(grouping: Grouping) -> Mask:
    """Which cells are too small for figures that are taken within a label, as [group, label]."""
    return grouping.judged.rows < grouping.judged.minimum
