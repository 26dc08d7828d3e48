"""The charts with a row for each group."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fairhead.metrics.wording import INTERVAL, Unit, name_of
from fairhead.report.html.charts.canvas import GREY, MARKS, MOST_ROWS, Chart, finish
from fairhead.report.html.charts.dots import Panel, dot_figure, named_rows
from fairhead.report.html.gaps import extremes
from fairhead.report.html.view import ReportView, group_name, labelled_rows, quoted
from fairhead.report.schema import (
    Evaluation,
    Group,
)

_PANELS_ACROSS = 3
_MOST_CLASSES = 11
_MOST_BESIDE_GAP = 8


def gap_chart(view: ReportView) -> Iterator[Chart]:
    """The one rate that makes the job's metric, which the other charts may not show."""
    # Without labels, the other charts show that rate and little else.
    if not view.labelled_rows or (found := extremes(view, view.notion.metric)) is None:
        return
    rate, values, groups = found.rate, found.values, view.evaluation()["groups"]
    ends = {found.highest: "Highest: ", found.lowest: "Lowest: "}
    kept = sorted(values, key=lambda index: (index not in ends, -rate.rows(groups[index])))
    shown = sorted(kept[: _MOST_BESIDE_GAP + 2], key=lambda index: -values[index])
    names = [
        f"{ends.get(index, '')}{group_name(groups[index]['key'])} ({rate.rows(groups[index]):,})"
        for index in shown
    ]
    figures = {
        side: [rate.figure(view.evaluation(side)["groups"][index]) for index in shown]
        for side in view.sides
    }
    caption = f"{found.sentence} Test rows are in brackets."
    if "low" in figures["model"][0]:
        caption += f" Lines are {INTERVAL}s."
    if len(shown) < len(values):
        caption += f" Of the {len(values)} groups compared, the largest are drawn beside them."
    figure = dot_figure(names, [Panel(rate.title, rate.unit, figures)], view.sides)
    yield finish(figure, f"What makes the {name_of(view.notion.metric)}", caption)


def rate_charts(view: ReportView) -> Iterator[Chart]:
    for grouping in view.groupings:
        groups, attributes = grouping["model"]["groups"], grouping["model"]["attributes"]
        shown, omitted = _largest(groups)
        names, panels = [_name(groups[index]) for index in shown], _panels(view, grouping, shown)
        caption = f"Dots are rates on the test rows, and lines their {INTERVAL}s."
        if any(any(panel.faint) for panel in panels):
            caption += " Faint ones rest on too few rows for that rate to be compared."
        if view.labelled_rows and len(view.report["classes"]) > _MOST_CLASSES:
            caption += f" The JSON has the labels after the first {_MOST_CLASSES}."
        title = f"{'Intersections of' if attributes[1:] else 'By'} {' and '.join(attributes)}"
        across = 2 if len(panels) == 4 else _PANELS_ACROSS
        for start in range(0, len(panels), across):
            figure = dot_figure(names, panels[start : start + across], view.sides)
            yield finish(figure, f"{title}, continued" if start else title, caption + omitted)


def score_chart(view: ReportView) -> Iterator[Chart]:
    groups, scores = view.report["test"]["model"]["groups"], view.report["scores"]
    shown, omitted = _largest(groups)
    if not (scores and shown):
        return
    names = [_name(groups[index]) for index in shown]
    figure, panels = named_rows(names, len(view.sides), 0.6 if len(shown) < 8 else 0.26)
    meaning, line = _score_meaning(view)
    for axes, (side, title) in zip(panels, view.sides.items(), strict=True):
        shares = np.array([scores["groups"][index].get(side) for index in shown])
        for row, heights in enumerate(0.85 * shares / shares.max(axis=1, keepdims=True)):
            base, colour = row + 0.45, MARKS[side]["color"]
            axes.stairs(base - heights, scores["edges"], baseline=base, fill=True, color=colour)
        if line is not None:
            axes.axvline(line, color=GREY, linestyle="--", linewidth=1)
        axes.set_title(title)
        axes.locator_params(axis="x", nbins=4)
    caption = f"How each group's test rows spread over {meaning}. Each row has its own scale."
    if line is not None:
        caption += " From the dashed line up, the prediction is positive."
    yield finish(figure, "Scores by group", caption + omitted)


def _score_meaning(view: ReportView) -> tuple[str, float | None]:
    if (threshold := view.spec.get("threshold")) is not None:
        return "the audited scores", threshold
    if len(view.report["classes"]) > 2:
        return "the score of the class that was predicted", None
    return f"the score for {quoted(view.spec['positive'])}", 0.5


def _name(group: Group) -> str:
    rows, labelled = group["rows"], labelled_rows(group)
    count = f"{rows:,}; {labelled:,} labelled" if 0 < labelled < rows else f"{rows:,}"
    return f"{group_name(group['key'])} ({count})"


def _largest(groups: list[Group]) -> tuple[list[int], str]:
    """The groups to draw, in their own order, and a note on the rest."""
    tested = [index for index, group in enumerate(groups) if group["rows"]]
    kept = sorted(sorted(tested, key=lambda index: -groups[index]["rows"])[:MOST_ROWS])
    note = " Test rows are in brackets."
    if len(kept) < len(groups):
        note += f" Of {len(groups)} groups, the {len(kept)} with the most test rows are drawn."
    return kept, note


def _panels(view: ReportView, grouping: dict[str, Evaluation], shown: list[int]) -> list[Panel]:
    groups: dict[str, list[Any]] = {
        side: [each["groups"][index] for index in shown] for side, each in grouping.items()
    }
    classes, positive = view.report["classes"], view.positive

    def whole(title: str, name: str, unit: Unit = "percent", label: int | None = None) -> Panel:
        figures = {side: [g["metrics"][name] for g in each] for side, each in groups.items()}
        parts = [g if label is None else g["cells"][label] for g in groups["model"]]
        flag = "few_labels" if name == "accuracy" else "left_out"
        return Panel(title, unit, figures, [part.get(flag, part["left_out"]) for part in parts])

    def recall(label: int) -> Panel:
        cells = {side: [g["cells"][label] for g in each] for side, each in groups.items()}
        figures = {side: [cell["recall"] for cell in each] for side, each in cells.items()}
        faint = [cell["left_out"] for cell in cells["model"]]
        return Panel(f"Truly {quoted(classes[label])}, and found", "percent", figures, faint)

    if len(classes) == 2 and positive is not None:
        panels = [
            whole("True positive rate", "true_positive_rate", label=positive),
            whole("False positive rate", "false_positive_rate", label=1 - positive),
        ]
    else:
        panels = [recall(label) for label in range(min(len(classes), _MOST_CLASSES))]
    if positive is not None:
        panels.append(whole(f"Predicted {quoted(classes[positive])}", "selection_rate"))
    if view.notion.name == "recourse":
        panels.append(whole("Distance when refused", "recourse_distance", "plain"))
    elif positive is None or view.notion.name == "accuracy_equality":
        panels.append(whole("Accuracy", "accuracy"))
    return [
        panel
        for panel in panels
        if any(figure["value"] is not None for each in panel.figures.values() for figure in each)
    ]
