"""The sections that count rows and compare models on them: `test`, `fit` and `truncation`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from fairhead.common.arrays import Ints, Mask
from fairhead.common.population import Grouping, Part, Population
from fairhead.common.schema import Metric
from fairhead.metrics.evaluation import Evaluation
from fairhead.metrics.figures import Intervals, figure, group_figure, group_figures, impact_ratios
from fairhead.metrics.intervals.measure import Undefined, change
from fairhead.metrics.luck import luck
from fairhead.metrics.subgroup_auc import Figures, background_aucs
from fairhead.metrics.wording import key_of
from fairhead.modalities.base import Truncation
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
    *,
    is_test: bool = True,
) -> schema.Section:
    """Each argument lists one model's evaluations: the constrained grouping, then the views."""
    models = [each for each in (model, baseline, original) if each]
    by_grouping = [_sides_and_changes(sides, is_test) for sides in zip(*models, strict=True)]
    joined = [_with_views(each) for each in zip(*by_grouping, strict=True)]
    sides, changes = joined[: len(models)], joined[len(models) :]
    found: schema.Section = {
        "rows": model[0].row_count,
        "labelled_rows": model[0].labelled_count,
        "baseline": sides[1] if baseline else None,
        "model": sides[0],
        "change": changes[0] if baseline else None,
    }
    if original:
        found |= {"original": sides[-1], "change_from_original": changes[-1]}
    return found


def _sides_and_changes(sides: Sequence[Evaluation], is_test: bool) -> list[schema.Evaluation]:
    """By one grouping: each side, and then the change from each later side to the first."""
    aucs = background_aucs(sides) if is_test else [Figures()] * (2 * len(sides) - 1)
    found = [_side(each, more) for each, more in zip(sides, aucs, strict=False)]
    if is_test:
        for entry, each in zip(found, sides, strict=True):
            entry["luck"] = luck_of(each)
    pairs = (Pair(before, sides[0]) for before in sides[1:])
    return found + list(map(_change, pairs, aucs[len(sides) :]))


def luck_of(evaluation: Evaluation) -> schema.Luck | None:
    if (found := luck(evaluation)) is None:
        return None
    return {"metric": evaluation.notion.metric, "typical": found.typical, "rare": found.rare}


def _with_views(groupings: Sequence[schema.Evaluation]) -> schema.Evaluation:
    return {**groupings[0], "views": list(groupings[1:])}


def _side(evaluation: Evaluation, aucs: Figures) -> schema.Evaluation:
    figures = {
        name: each if isinstance(each, Undefined) else each.intervals()
        for name, each in group_figures(evaluation).items()
    }
    figures["impact_ratio"] = impact_ratios(evaluation)
    metrics = {name: figure(metric) for name, metric in evaluation.metrics.items()}
    return _grouped(evaluation, metrics, _with_aucs(figures, aucs), with_predictions=True)


def _change(pair: Pair, aucs: Figures) -> schema.Evaluation:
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
    return _grouped(pair.model, metrics, _with_aucs(figures, aucs), with_predictions=False)


def _with_aucs(figures: Figures, aucs: Figures) -> Figures:
    return {**figures, "subgroup_auc": figures["auc"], **aucs} if aucs else figures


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
        "overlapping": grouping.overlaps,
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


def add_truncation(
    report: schema.Report, population: Population, truncation: Truncation | None
) -> None:
    """Says whose texts a model reads only in part."""
    if truncation is None:
        return
    rows, is_cut = np.arange(len(truncation.rows)), truncation.rows.astype(np.intp)
    report["truncation"] = {
        "max_length": truncation.max_length,
        "rows": len(rows),
        "truncated_rows": int(is_cut.sum()),
        "groups": [
            {"key": key_of(grouping, group), "rows": int(whole + cut), "truncated_rows": int(cut)}
            for grouping in (population.grouping, *population.views)
            for group, (whole, cut) in enumerate(grouping.totals(rows, is_cut, 2))
        ],
    }
