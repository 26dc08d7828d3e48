"""The groups and the rate behind a fairness metric, and the rows that it leaves out."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from fairhead.common.schema import Metric
from fairhead.metrics.wording import Unit, amount
from fairhead.notions import NOTIONS, Notion
from fairhead.notions.rates import Rate
from fairhead.report.html.view import ReportView, group_name, labelled_rows, quoted
from fairhead.report.schema import (
    Group,
    Label,
)


@dataclass(frozen=True)
class GroupRate:
    """One of the quantities that a notion compares, as read from a group's JSON."""

    title: str
    phrase: str
    """The title, for the middle of a sentence."""
    metric: str | None = None
    """The group's metric, for a quantity over all labels. Otherwise, the next two are set."""
    label: int = 0
    prediction: int = 0
    unit: Unit = "percent"

    def figure(self, group: Group) -> Metric:
        """With three or more classes, one kind of error has no interval in the JSON."""
        if self.metric:
            return group["metrics"][self.metric]
        cell = group["cells"][self.label]
        recall = cell["recall"]
        if self.prediction == self.label or recall["value"] is None:
            return recall
        if len(group["cells"]) == 2:
            return group["metrics"]["false_positive_rate"]
        predicted: Sequence[float] = cell.get("predicted_weight") or cell["predicted"]
        return {"value": predicted[self.prediction] / sum(predicted)}

    def rows(self, group: Group) -> int:
        if self.metric == "accuracy":
            return labelled_rows(group)
        return int((group if self.metric else group["cells"][self.label])["rows"])

    def leaves_out(self, group: Group) -> bool:
        if self.metric == "accuracy":
            return bool(group.get("few_labels", group["left_out"]))
        return bool((group if self.metric else group["cells"][self.label])["left_out"])


@dataclass(frozen=True)
class Extremes:
    """Where a metric's value comes from. `highest` and `lowest` index the report's groups."""

    rate: GroupRate
    values: dict[int, float]
    """Of every group that is compared."""
    highest: int | None
    """None for a floor, which has only a lowest rate."""
    lowest: int
    sentence: str


def extremes(view: ReportView, metric: str) -> Extremes | None:
    """None if the metric is no notion's, is undefined, or is a gap of zero."""
    notion = next((notion for notion in NOTIONS.values() if notion.metric == metric), None)
    if notion is None or (value := view.metric(metric)["value"]) is None:
        return None
    groups, is_floor = view.report["test"]["model"]["groups"], notion.form == "floor"
    found = []
    # A gap compares only groups of the same attributes.
    kinds = [() if is_floor else tuple(sorted(group["key"] or ())) for group in groups]
    for rate, kind in product(rates_of(view, notion), dict.fromkeys(kinds)):
        values = {
            index: measured
            for index, group in enumerate(groups)
            if kinds[index] == kind
            and not rate.leaves_out(group)
            and (measured := rate.figure(group)["value"]) is not None
        }
        if values:
            high, low = (pick(values, key=values.__getitem__) for pick in (max, min))
            size = -values[low] if is_floor else values[high] - values[low]
            found.append((size, rate, values, high, low))
    if not found or not (value or is_floor):
        return None
    size, rate, values, high, low = max(found, key=lambda each: each[0])
    # Name no groups unless their rates reproduce the metric. A distance's gap is scaled, so it is
    # exempt.
    if notion.form != "distance" and not math.isclose(abs(size), value, abs_tol=1e-9):
        return None

    def told(index: int) -> str:
        group = groups[index]
        shown = amount(values[index], rate.unit)
        rows = f" of {rate.rows(group):,} rows" if rate.unit == "percent" else ""
        return f"{shown}{rows} for {group_name(group['key'])}"

    if is_floor:
        return Extremes(rate, values, None, low, f"It is lowest in {rate.phrase}: {told(low)}.")
    return Extremes(
        rate, values, high, low, f"The gap is in {rate.phrase}: {told(high)}, against {told(low)}."
    )


def rates_of(view: ReportView, notion: Notion) -> list[GroupRate]:
    if notion.form == "distance":
        phrase = "the mean distance from acceptance when refused, in logits"
        return [GroupRate("Distance when refused", phrase, "recourse_distance", unit="plain")]
    classes = view.report["classes"]
    return [_group_rate(rate, classes) for rate in notion.rates(len(classes), view.positive)]


def _group_rate(rate: Rate, classes: list[Label]) -> GroupRate:
    labels, predictions = np.nonzero(rate.hits)
    label, prediction = int(labels[0]), int(predictions[0])
    truly, predicted = quoted(classes[label]), quoted(classes[prediction])
    if not rate.given.all():
        phrase = f"how often rows that are truly {truly} are predicted {predicted}"
        return GroupRate(f"Truly {truly}, predicted {predicted}", phrase, None, label, prediction)
    if (predictions == prediction).all():
        phrase = f"how often rows are predicted {predicted}"
        return GroupRate(f"Predicted {predicted}", phrase, "selection_rate")
    return GroupRate("Accuracy", "how often the prediction is right", "accuracy")


@dataclass(frozen=True)
class SmallGroup:
    name: str
    cells: list[str]
    """Each true label with too few rows, and its test rows."""
    in_headline: str
    """What becomes of those rows in the job's own metric."""


def small_groups(view: ReportView) -> Iterator[SmallGroup]:
    """Every group that some metric leaves out, in whole or in part."""
    rates, has_labels = rates_of(view, view.notion), view.labelled_rows > 0
    for group in view.report["test"]["model"]["groups"]:
        small = [index for index, cell in enumerate(group["cells"]) if cell["left_out"]]
        if not (group["left_out"] or (has_labels and small)):
            continue
        labels = [quoted(cell["label"]) for cell in group["cells"]]
        omitted = [rate for rate in rates if rate.leaves_out(group)]
        if not omitted:
            status = "Counted"
        elif len(omitted) == len(rates):
            status = "The whole group is left out"
        else:
            status = f"Left out: {', '.join(dict.fromkeys(labels[r.label] for r in omitted))}"
        cells = [f"{labels[index]} ({group['cells'][index]['rows']:,})" for index in small]
        name = f"{group_name(group['key'])} ({group['rows']:,})"
        yield SmallGroup(name, cells if has_labels else [], status)
