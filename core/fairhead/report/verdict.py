"""Whether the test rows confirm the budget and the requirements."""

from typing import Literal

import numpy as np

from fairhead.metrics.confusion import constant_prediction, rates_of
from fairhead.metrics.evaluation import Evaluation
from fairhead.metrics.margins import ONE_SIDED
from fairhead.metrics.measure import Measure, Undefined
from fairhead.metrics.sample_size import rows_to_settle
from fairhead.notions import NOTIONS
from fairhead.report.cells import left_out_of
from fairhead.report.figures import Json
from fairhead.report.wording import about, group_name, key_of, listed, round_outward
from fairhead.spec import JudgedSpec

Side = Literal["min", "max"]

WORST_FIRST = ("missed", "inconclusive", "met")


def verdict(spec: JudgedSpec, model: Evaluation) -> Json | None:
    checks = []
    if spec.fairness.budget is not None:
        checks.append(_budget_check(model, spec.fairness.budget))
    for name, requirement in spec.require.items():
        limits: dict[Side, float | None] = {"min": requirement.min, "max": requirement.max}
        checks += [
            {"kind": "require", **check(name, model.metrics[name], side, limit)}
            for side, limit in limits.items()
            if limit is not None
        ]
    if not checks:
        return None
    if constant_prediction(model.overall.weight_sums[0]) is not None:
        message = "The model gives nearly every row the same prediction."
        checks.append({"kind": "nearly_constant", "status": "missed", "message": message})
    notions = [n for n in NOTIONS.values() if n is model.notion or n.metric in spec.require]
    left_out = left_out_of(notions, model.population)
    if left_out and not spec.fairness.ignore_small_cells:
        message = (
            "The checks between groups say nothing about these, which have fewer than "
            f"{model.grouping.judged.minimum} rows in the dataset: {listed(left_out)}. Add rows, "
            "or set fairness.ignore_small_cells to judge the rest alone."
        )
        checks.append({"kind": "small_cells", "status": "inconclusive", "message": message})
    status = min((each["status"] for each in checks), key=WORST_FIRST.index)
    return {"status": status, "checks": checks}


def check(name: str, metric: Measure | Undefined, side: Side, limit: float) -> Json:
    """Holds a metric's one-sided 95% bounds against a limit."""
    asked = {"metric": name, side: limit}
    if isinstance(metric, Undefined):
        message = f"{name} cannot be measured on the test rows. {metric.reason}"
        unknown = dict.fromkeys(("value", "low", "high"))
        return {"status": "inconclusive", **asked, **unknown, "message": message}
    low, high = metric.bound(-ONE_SIDED), metric.bound(ONE_SIDED)
    kept, broken = (high <= limit, low > limit) if side == "max" else (low >= limit, high < limit)
    # A group that was not measured may be worse than all the others.
    unseen = not metric.complete and (side == "max") == (metric.sign > 0)
    claim = f"{'at most' if side == 'max' else 'at least'} {limit:g}"
    if broken and (metric.complete or unseen):
        status, finding = (
            "missed",
            f"show that it is {'above' if side == 'max' else 'below'} {limit:g}",
        )
    elif kept and not unseen:
        status, finding = "met", f"confirm that it is {claim}"
    else:
        status, finding = "inconclusive", f"cannot tell whether it is {claim}"
    message = f"{name} is {metric.value:.3f} on the test rows, which {finding}."
    if not metric.complete:
        message += " A group that should be compared has no test rows to measure it on."
    figures = {"value": metric.value + 0.0, "low": low + 0.0, "high": high + 0.0}
    return {"status": status, **asked, **figures, "message": message}


def _budget_check(model: Evaluation, budget: float) -> Json:
    name = model.notion.metric
    metric = model.metrics[name]
    is_gap = model.notion.budget == "max_gap"
    result = check(name, metric, "max" if is_gap else "min", budget)
    result = {"kind": "budget", **result, "confirmed_budget": None, "rows_needed": None}
    if isinstance(metric, Undefined) or not metric.complete:
        return result
    confirmed = round_outward(result["high" if is_gap else "low"], upward=is_gap)
    if result["status"] == "met":
        confirmed = min(confirmed, budget) if is_gap else max(confirmed, budget)
    if confirmed != metric.limits[is_gap]:
        result["confirmed_budget"] = confirmed
        if result["status"] != "met":
            result["message"] += f" They do confirm a budget of {confirmed:g}."
    if result["status"] == "inconclusive":
        result["rows_needed"], advice = _rows_needed(model, metric, budget)
        result["message"] += f" {advice}"
    return result


def _rows_needed(model: Evaluation, metric: Measure, budget: float) -> tuple[Json | None, str]:
    population, grouping = model.population, model.grouping
    rates = rates_of(model.notion, len(population.classes), population.positive)
    needs = rows_to_settle(metric, rates, budget) if rates else None
    if not needs:
        return None, "The estimate is too near the budget for more rows to be likely to settle it."
    cells, phrases = [], []
    for need in sorted(needs, key=lambda need: -need.more_rows):
        more = need.more_rows
        if model.notion.form == "distance" and metric.contrasts:
            # Only the unfavourable predictions among further rows would count.
            refused = metric.contrasts.table.rows[0, need.group]
            more = int(np.ceil(more * model.by_group.counts[need.group].sum() / refused))
        labels = [population.classes[label] for label in np.flatnonzero(need.labels)]
        label = labels[0] if len(labels) == 1 else None
        cells.append({"key": key_of(grouping, need.group), "label": label, "rows": about(more)})
        suffix = "" if label is None else f" with label {label}"
        phrases.append(f"{about(more):,} of {group_name(grouping, need.group)}{suffix}")
    outcome = "met" if metric.sign * metric.value <= metric.sign * budget else "missed"
    advice = (
        f"If the estimates stayed as they are, about this many more test rows would settle it as "
        f"{outcome}: {listed(phrases)}."
    )
    return {"outcome": outcome, "cells": cells}, advice
