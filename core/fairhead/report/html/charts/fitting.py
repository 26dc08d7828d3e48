"""The charts on how the model came about, and on what other thresholds would give."""

from collections.abc import Iterator
from typing import Any, Literal, cast

from matplotlib.ticker import MaxNLocator

from fairhead.common.schema import Metric
from fairhead.metrics.wording import INTERVAL, amount, heading_of, name_of, unit_of, unit_of_change
from fairhead.notions import NOTIONS
from fairhead.report.html.charts.canvas import (
    BLUE,
    GREY,
    MARKS,
    ORANGE,
    Chart,
    finish,
    mark_in,
    new_figure,
)
from fairhead.report.html.charts.dots import Panel, dot_figure
from fairhead.report.html.glossary import METRICS
from fairhead.report.html.view import ReportView
from fairhead.report.schema import (
    ComparedMethod,
    Recommendation,
    Spread,
)

_PARTS: dict[str, Literal["fit", "test"]] = {"baseline": "fit", "model": "test"}
_PART_TITLES = {"baseline": "Rows that it was fitted on", "model": "Test rows"}


def frontier_chart(view: ReportView) -> Iterator[Chart]:
    across, up = view.notion.metric, view.spec.get("objective", "")
    points = [p for p in view.report["frontier"] if None not in (p[across], p[up])]
    if not points:
        return
    axes = (figure := new_figure(3.2)).subplots()
    # They come fairest first. A grid's winner is listed even if another beats it on both counts.
    best = [p for index, p in enumerate(points) if all(p[up] > q[up] for q in points[:index])]
    line = [p[across] for p in best], [p[up] for p in best]
    axes.plot(*line, color=GREY, marker="o", markersize=3.5, linewidth=1, label="Candidates")
    for point in (point for point in points if point["chosen"]):
        axes.plot(point[across], point[up], "*", color=ORANGE, markersize=14, label="Chosen")
    x, y = view.metric(across), view.metric(up)
    if x["value"] is not None and y["value"] is not None:
        axes.plot([x["low"], x["high"]], [y["value"]] * 2, color=BLUE, linewidth=1)
        axes.plot([x["value"]] * 2, [y["low"], y["high"]], color=BLUE, linewidth=1)
        axes.plot(x["value"], y["value"], label="The model on test rows", **MARKS["model"])
    if view.budget is not None:
        axes.axvline(view.budget, color="black", linestyle="--", linewidth=1, label="Budget")
    unit = METRICS[across].unit
    axes.set_xlabel(heading_of(across))
    axes.set_ylabel(METRICS[up].title)
    mark_in(unit, axes.xaxis, most=8)
    mark_in(METRICS[up].unit, axes.yaxis, most=6)
    axes.grid()
    figure.legend(loc="outside lower right", ncols=4)
    fairer = "right" if view.notion.sign > 0 else "left"
    yield finish(
        figure,
        "What fairness costs",
        "The best candidates, with the estimates from held-out rows that the choice was made on. "
        f"Further {fairer} is fairer, and higher is more accurate. The test rows' labels had no "
        f"say in the choice.{_margin(view)}",
    )


def _margin(view: ReportView) -> str:
    if (aim := view.report.get("aim")) is None:
        return ""
    if not aim["margin"]:
        return " No accuracy was spent on a margin within the budget."
    objective = view.spec["objective"]
    margin = amount(aim["margin"], unit_of_change(unit_of(view.notion.metric)))
    cost = amount(aim["margin_cost"], unit_of_change(unit_of(objective)))
    return (
        f" So that the test rows could confirm the budget, the model keeps a margin of {margin}, "
        f"which cost about {cost} of {name_of(objective)}."
    )


def overfitting_chart(view: ReportView) -> Iterator[Chart]:
    if not view.report["fit"]:
        return
    sides = {side: title for side, title in view.sides.items() if side != "original"}
    panels = [
        Panel(
            METRICS[name].title,
            METRICS[name].unit,
            {
                mark: [view.metric(name, side, part) for side in sides]
                for mark, part in _PARTS.items()
            },
        )
        for name in (view.notion.metric, "balanced_accuracy")
    ]
    yield finish(
        dot_figure(list(sides.values()), panels, _PART_TITLES),
        "Fitted rows against test rows",
        "Fairness that shows only on the fitted rows was memorised. Trust the test rows.",
    )


def training_charts(view: ReportView) -> Iterator[Chart]:
    titles = {"pretrain": "Pretraining", "fit": "Fair training of the network"}
    for stage, epochs in view.report.get("training", {}).items():
        if not epochs:
            continue
        step, model = ("Round", "booster") if view.has_trees else ("Epoch", "network")
        axes = (figure := new_figure(2.3)).subplots()
        for mark, name in {"baseline": "loss", "model": "validation_loss"}.items():
            if name in epochs[0]:
                label = "Training rows" if name == "loss" else "Validation rows"
                line = [epoch["epoch"] for epoch in epochs], [epoch[name] for epoch in epochs]
                axes.plot(*line, label=label, markevery=1 + len(epochs) // 40, **MARKS[mark])
        axes.set(xlabel=step, ylabel="Loss")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.grid()
        figure.legend(loc="outside lower right", ncols=2)
        caption = f"Lower is better. Where the two curves part, the {model} has begun to memorise."
        yield finish(figure, titles[stage], caption if "validation_loss" in epochs[0] else "")


def comparison_chart(recommendation: Recommendation, entries: list[ComparedMethod]) -> Chart:
    def spread(figure: Spread) -> Metric:
        mean, deviation = figure["mean"], figure["sd"] or 0
        return {"value": mean, "low": (mean or 0) - deviation, "high": (mean or 0) + deviation}

    metric, budget = recommendation["metric"], recommendation["budget"]
    panels = [
        Panel(
            METRICS[name].title,
            METRICS[name].unit,
            {
                mark: [spread(entry[part][name]) for entry in entries]
                for mark, part in _PARTS.items()
            },
            line=budget if name == metric else None,
        )
        for name in (metric, recommendation["objective"], "af")
    ]
    caption = f"Dots are means over seeds, and lines one standard deviation, not a {INTERVAL}."
    return finish(
        dot_figure([entry["label"] for entry in entries], panels, _PART_TITLES),
        NOTIONS[recommendation["notion"]].title,
        caption + ("" if budget is None else " The dashed line is the budget."),
    )


def threshold_chart(view: ReportView) -> Iterator[Chart]:
    if (section := view.report.get("operating_point")) is None:
        return
    panels = {"fairness": section["metric"]}
    if "costs" in section["asked"]:
        panels["mean_cost"] = "mean_cost"
    figure = new_figure(3.0)
    row = figure.subplots(1, len(panels), squeeze=False)[0]
    for axes, (field, name) in zip(row, panels.items(), strict=True):
        for side, title in view.sides.items():
            curve = cast(list[dict[str, Any]], section["curves"][side])
            curve = [each for each in curve if each[field]["value"] is not None]
            rates = [each["selection_rate"]["value"] for each in curve]
            value, low, high = ([c[field][end] for c in curve] for end in ("value", "low", "high"))
            axes.plot(rates, value, label=title, linewidth=1, **MARKS[side] | {"markersize": 3.5})
            if side == "model":
                axes.fill_between(rates, low, high, color=MARKS[side]["color"], alpha=0.15, lw=0)
        chosen = section["test"]["model"]["selection_rate"]["value"] or 0
        axes.axvline(chosen, color="black", linestyle=":", linewidth=1, label="Operating point")
        if field == "fairness" and view.budget is not None:
            axes.axhline(view.budget, color="black", linestyle="--", linewidth=1, label="Budget")
        axes.set(xlabel="Selection rate", ylabel=heading_of(name), xlim=(0, 1), ylim=(0, None))
        mark_in("percent", axes.xaxis, most=10 // len(panels))
        mark_in(unit_of(name), axes.yaxis, most=6)
        axes.grid()
    figure.legend(*row[0].get_legend_handles_labels(), loc="outside lower right", ncols=5)
    yield finish(
        figure,
        "If the threshold moves",
        f"Each dot is another threshold, on the test rows. The band is the model's {INTERVAL}. The "
        "model was fitted and checked for its operating point only, so run a new job for another.",
    )
