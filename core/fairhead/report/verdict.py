"""Whether the test rows confirm the budget and the requirements."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from fairhead.common.errors import Notice
from fairhead.common.population import Population
from fairhead.metrics.confusion import constant_prediction, rates_of
from fairhead.metrics.evaluation import NEED_NO_LABEL, Evaluation
from fairhead.metrics.intervals.margins import ONE_SIDED
from fairhead.metrics.intervals.measure import Measure, Undefined
from fairhead.metrics.sample_size import rows_to_settle
from fairhead.metrics.wording import (
    about,
    group_name,
    key_of,
    listed,
    round_outward,
    title_of,
    written,
    written_limit,
)
from fairhead.notions import NOTIONS, Notion
from fairhead.report.schema import Check, CheckStatus, NeededCell, RowsNeeded, Verdict
from fairhead.spec import JudgedSpec

Side = Literal["min", "max"]

WORST_FIRST = ("missed", "inconclusive", "met")


@dataclass(frozen=True)
class Limit:
    noun: Literal["budget", "requirement"]
    metric: str
    side: Side
    value: float


def limits_of(spec: JudgedSpec) -> list[Limit]:
    """The budget, if there is one, and then the requirements."""
    notion, budget = NOTIONS[spec.fairness.notion], spec.fairness.budget
    side: Side = "max" if notion.budget == "max_gap" else "min"
    limits = [] if budget is None else [Limit("budget", notion.metric, side, budget)]
    for name, requirement in spec.require.items():
        values: dict[Side, float | None] = {"min": requirement.min, "max": requirement.max}
        limits += [Limit("requirement", name, s, v) for s, v in values.items() if v is not None]
    return limits


def verdict(
    spec: JudgedSpec,
    model: Evaluation,
    notices: Sequence[Notice],
    of_periods: Sequence[Check] = (),
    miss_at: float = ONE_SIDED,
) -> Verdict | None:
    """An audit over periods adds their checks, and a stricter quantile for a miss."""
    checks = []
    for limit in limits_of(spec):
        measure = model.metric(limit.metric)
        if limit.noun == "budget":
            checks.append(_budget_check(model, limit.value))
        else:
            checks.append(check(limit.metric, measure, limit.side, limit.value))
        if isinstance(measure, Measure) and checks[-1]["status"] == "missed":
            _allow_for_looks(checks[-1], measure, limit, miss_at)
    if not checks:
        return None
    for each in checks:
        if each["metric"] not in NEED_NO_LABEL and model.labelled_count < model.row_count:
            counted = f"{model.labelled_count:,} of {model.row_count:,}"
            each["message"] += f" It rests on the {counted} rows that have a label."
    metrics = {each["metric"] for each in checks}
    checks += of_periods
    if model.constant_prediction is not None:
        message = "The model gives nearly every row the same prediction."
        checks.append({"kind": "nearly_constant", "status": "missed", "message": message})
    checks += [
        {"kind": doubt.code, "status": "inconclusive", "message": doubt.message}
        for doubt in _doubts(spec, model, metrics, notices)
    ]
    status = min((each["status"] for each in checks), key=WORST_FIRST.index)
    return {"status": status, "checks": checks}


def _allow_for_looks(missed: Check, measure: Measure, limit: Limit, z: float) -> None:
    if is_beyond(measure, limit.side, limit.value, z):
        return
    name, value = limit.metric, written(limit.metric, measure.value, against=limit.value)
    missed["status"] = "inconclusive"
    missed["message"] = (
        f"{title_of(name)} is {value} on the test rows. A single look would show that it is beyond "
        f"{written_limit(name, limit.value)}, but among this audit's many looks that may be chance."
    )


def _doubts(
    spec: JudgedSpec, model: Evaluation, metrics: set[str], notices: Sequence[Notice]
) -> Iterator[Notice]:
    """The reasons why checks on these metrics cannot be `met`, whatever their figures."""
    notions = [n for n in NOTIONS.values() if n is model.notion or n.metric in spec.require]
    left_out = left_out_of(notions, model.population)
    if left_out and not spec.fairness.ignore_small_cells:
        yield Notice(
            "small_cells",
            "The checks between groups say nothing about these, which have fewer than "
            f"{model.grouping.judged.minimum} rows in the dataset: {listed(left_out)}. Add rows, "
            "or set fairness.ignore_small_cells to judge the rest alone.",
        )
    counts = model.labelled.overall.weight_sums[0]
    one_decision = constant_prediction(counts, model.population.evenness) is not None
    if metrics - NEED_NO_LABEL and one_decision and model.constant_prediction is None:
        yield Notice(
            "labels_missing",
            "Nearly all rows that have a label got the same decision, so their error rates say "
            "nothing about the decisions. Check selection rates or impact ratios instead.",
        )
    codes = {notice.code for notice in notices}
    if "repeated_rows" in codes:
        yield Notice(
            "repeated_rows",
            "Copies of rows make the figures look better or surer than they are: see the warning.",
        )
    if "missing_weights" in codes and metrics & NEED_NO_LABEL:
        yield Notice(
            "missing_weights",
            "Some rows that got a decision have no weight, so selection rates leave them out.",
        )


def is_beyond(metric: Measure, side: Side, limit: float, z: float) -> bool:
    """Whether even the bound at the quantile `z` breaks the limit."""
    if not (metric.complete or _may_be_worse(metric, side)):
        return False
    if side == "max":
        return metric.value > limit and metric.bound(-z) > limit
    return metric.value < limit and metric.bound(z) < limit


def _may_be_worse(metric: Measure, side: Side) -> bool:
    """A group that was not measured may be worse than all the others."""
    return not metric.complete and (side == "max") == (metric.sign > 0)


def check(name: str, metric: Measure | Undefined, side: Side, limit: float) -> Check:
    """Compares a metric's one-sided 95% bounds with a limit."""
    result: Check = {"kind": "require", "status": "inconclusive", "metric": name, "message": ""}
    result[side] = limit
    if isinstance(metric, Undefined):
        message = f"{title_of(name)} cannot be measured on the test rows. {metric.reason}"
        return result | {"value": None, "low": None, "high": None, "message": message}
    low, high = metric.bound(-ONE_SIDED), metric.bound(ONE_SIDED)
    kept = high <= limit if side == "max" else low >= limit
    claim = f"{'at most' if side == 'max' else 'at least'} {written_limit(name, limit)}"
    if is_beyond(metric, side, limit, ONE_SIDED):
        beyond = "above" if side == "max" else "below"
        result["status"] = "missed"
        finding = f"show that it is {beyond} {written_limit(name, limit)}"
    elif kept and not _may_be_worse(metric, side):
        result["status"], finding = "met", f"confirm that it is {claim}"
    else:
        finding = f"cannot tell whether it is {claim}"
    value = written(name, metric.value, against=limit)
    message = f"{title_of(name)} is {value} on the test rows, which {finding}."
    if not metric.complete:
        message += " A group that should be compared has no test rows to measure it on."
    return result | {"value": metric.value, "low": low, "high": high, "message": message}


def _budget_check(model: Evaluation, budget: float) -> Check:
    name = model.notion.metric
    metric = model.metric(name)
    is_gap = model.notion.budget == "max_gap"
    result = check(name, metric, "max" if is_gap else "min", budget)
    result |= {"kind": "budget", "confirmed_budget": None, "rows_needed": None}
    if isinstance(metric, Undefined) or not metric.complete:
        return result
    confirmed = round_outward(metric.bound(ONE_SIDED if is_gap else -ONE_SIDED), upward=is_gap)
    if result["status"] == "met":
        confirmed = min(confirmed, budget) if is_gap else max(confirmed, budget)
    if confirmed != metric.limits[is_gap]:
        result["confirmed_budget"] = confirmed
        if result["status"] != "met":
            result["message"] += f" They do confirm a budget of {written_limit(name, confirmed)}."
    if result["status"] == "inconclusive":
        result["rows_needed"], advice = _rows_needed(model, metric, budget)
        result["message"] += f" {advice}"
    return result


def _rows_needed(
    model: Evaluation, metric: Measure, budget: float
) -> tuple[RowsNeeded | None, str]:
    population, grouping = model.population, model.grouping
    rates = rates_of(model.notion, len(population.classes), population.positive)
    needs = rows_to_settle(metric, rates, budget) if rates else None
    if not needs:
        return None, "The estimate is too near the budget for more rows to be likely to settle it."
    cells: list[NeededCell] = []
    phrases = []
    for need in sorted(needs, key=lambda need: -need.more_rows):
        more = need.more_rows
        if model.notion.form == "distance" and metric.contrasts:
            # Only the unfavourable predictions among further rows would count.
            refused = metric.contrasts.table.rows[0, need.group]
            more = int(np.ceil(more * model.decided.by_group.counts[need.group].sum() / refused))
        labels = [population.classes[label] for label in np.flatnonzero(need.labels)]
        label = labels[0] if len(labels) == 1 else None
        cells.append({"key": key_of(grouping, need.group), "label": label, "rows": about(more)})
        suffix = "" if label is None else f" with label {label}"
        phrases.append(f"{about(more):,} of {group_name(grouping, need.group)}{suffix}")
    outcome: CheckStatus = "met" if metric.sign * metric.value <= metric.sign * budget else "missed"
    advice = (
        f"If the estimates stayed as they are, about this many more test rows would settle it as "
        f"{outcome}: {listed(phrases)}."
    )
    return {"outcome": outcome, "cells": cells}, advice


def left_out_of(notions: Iterable[Notion], population: Population) -> list[str]:
    """The names of the cells, or whole groups, that the notions' metrics pass over."""
    grouping, classes = population.grouping, population.classes
    rates = [rate for notion in notions for rate in notion.rates(len(classes), population.positive)]
    occurs = np.isin(np.arange(len(grouping.keys)), grouping.pairs(population.counted_rows)[1])
    names = []
    for rate in {rate.given.tobytes(): rate for rate in rates}.values():
        labels = " or ".join(str(classes[label]) for label in np.flatnonzero(rate.given))
        suffix = "" if rate.given.all() else f" with label {labels}"
        groups = np.flatnonzero(occurs & ~rate.qualifying(grouping.judged))
        names += [group_name(grouping, int(group)) + suffix for group in groups]
    return names
