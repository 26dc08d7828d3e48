"""The chart of what other thresholds would give."""

from collections.abc import Iterator
from typing import Any, cast

from fairhead.metrics.wording import INTERVAL, heading_of, unit_of
from fairhead.report.html.charts.canvas import MARKS, Chart, finish, mark_in, new_figure
from fairhead.report.html.view import ReportView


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
