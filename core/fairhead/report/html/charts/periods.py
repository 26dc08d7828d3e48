"""The charts of an audit's periods or sites: their figures, and the drift of the inputs."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from fairhead.common.arrays import Floats
from fairhead.common.schema import Metric
from fairhead.metrics.evaluation import NEED_NO_LABEL
from fairhead.metrics.wording import INTERVAL, heading_of, title_of, unit_of, written_limit
from fairhead.report.html.charts.canvas import (
    BLUE,
    GREY,
    ORANGE,
    Chart,
    finish,
    mark_in,
    new_figure,
    wrapped,
)
from fairhead.report.html.gaps import extremes, rates_of
from fairhead.report.html.view import ReportView, group_name
from fairhead.report.schema import OverSection

_MOST_TICKS = 13
_MOST_SITE_TICKS = 40
_MOST_LINES = 6
_MOST_INPUTS = 15
_LINES = tuple(zip((BLUE, ORANGE, "#009E73", "#CC79A7", "#E69F00", GREY), "Dos^vP", strict=True))
_POOLED = "#fbe6d6"


def period_charts(view: ReportView) -> Iterator[Chart]:
    if over := view.report.get("over"):
        for metric in view.watched_metrics:
            yield from _metric_chart(view, over, metric)
        yield from _rate_chart(view, over)


def _metric_chart(view: ReportView, over: OverSection, metric: str) -> Iterator[Chart]:
    periods = over["periods"]
    if all(each["metrics"][metric]["value"] is None for each in periods):
        return
    figure = new_figure(3.0)
    axes, size = figure.subplots(), _marker_size(over)
    waits = metric not in NEED_NO_LABEL
    kinds = [
        "beyond" if metric in each["beyond"] else "immature" if each["immature"] and waits else ""
        for each in periods
    ]
    styles = {
        "": ("Measured", BLUE, BLUE, "o"),
        "beyond": ("Shown to be beyond", ORANGE, ORANGE, "D"),
        "immature": ("Labels not final", GREY, "white", "o"),
    }
    values, lows, highs = _ends([each["metrics"][metric] for each in periods])
    handles: list[Line2D | Patch] = []
    if over["ordered"]:
        axes.plot(values, color="#b8c4cc", linewidth=1, zorder=1)
    for kind, (label, colour, fill, marker) in styles.items():
        if len(at := np.flatnonzero((np.array(kinds) == kind) & ~np.isnan(values))):
            axes.vlines(at, lows[at], highs[at], colour, linewidth=size / 4)
            handles += axes.plot(at, values[at], marker, label=label, c=colour, mfc=fill, ms=size)
    lucky = [np.nan if (luck := each["luck"]) is None else luck["typical"] for each in periods]
    if shows_luck := metric == over["metric"] and not np.isnan(lucky).all():
        handles += axes.plot(lucky, "_", label="Luck alone", c=GREY, ms=2 * size, zorder=1)
    for limit in view.limits_on(metric):
        label = f"Limit: {written_limit(metric, limit)}"
        handles.append(axes.axhline(limit, color="black", linestyle="--", linewidth=1, label=label))
    names = [each["name"] for each in periods]
    for run in over["breaches"]:
        if run["metric"] == metric and run["first"] != run["last"]:
            ends = names.index(run["first"]) - 0.5, names.index(run["last"]) + 0.5
            handles.append(axes.axvspan(*ends, color=_POOLED, zorder=0, label="Beyond when pooled"))
    if unit_of(metric) == "points":
        axes.set_ylim(bottom=0)
    axes.set_ylabel(wrapped(heading_of(metric), 34))
    axes.grid(axis="y")
    mark_in(unit_of(metric), axes.yaxis, most=6)
    _name_periods(axes, over)
    figure.legend(handles=handles, loc="outside upper right", ncols=min(len(handles), 4))
    caption = (
        f"Lines are {INTERVAL}s, each for its own {view.period_noun}. Among many, one may pass a "
        "limit by chance, so it takes more than that to be marked as beyond."
    )
    if shows_luck:
        caption += (
            " Grey dashes are what luck would typically show if all groups were treated alike."
        )
    yield finish(figure, f"{title_of(metric)} by {view.period_noun}", caption)


def _rate_chart(view: ReportView, over: OverSection) -> Iterator[Chart]:
    """The rate that makes the gap, which shows whose treatment has changed."""
    found = extremes(view, over["metric"])
    rate, groups = (
        found.rate if found else rates_of(view, view.notion)[0],
        view.evaluation()["groups"],
    )
    compared = [at for at, group in enumerate(groups) if not rate.leaves_out(group)]
    ends = (found.highest, found.lowest) if found else ()
    shown = sorted(compared, key=lambda at: (at not in ends, -groups[at]["rows"]))[:_MOST_LINES]
    if not shown:
        return
    figure = new_figure(2.8 + 0.2 * (len(shown) // 3))
    axes, size = figure.subplots(), _marker_size(over)
    for place, (group, (colour, marker)) in enumerate(zip(sorted(shown), _LINES, strict=False)):
        values, lows, highs = _ends(
            [rate.figure(each["groups"][group]) for each in over["periods"]]
        )
        at = np.arange(len(values)) + (place - (len(shown) - 1) / 2) * 0.4 / len(shown)
        axes.vlines(at, lows, highs, colour, linewidth=size / 5, alpha=0.5)
        line = "-" if over["ordered"] else "none"
        label = wrapped(group_name(groups[group]["key"]), 30, 2)
        # A legend drops a label that starts with an underscore.
        axes.plot(
            at, values, ls=line, lw=1, c=colour, marker=marker, ms=0.8 * size, label=f" {label}"
        )
    axes.set_ylabel(wrapped(rate.title, 28, 2))
    axes.grid(axis="y")
    mark_in(rate.unit, axes.yaxis, most=6)
    _name_periods(axes, over)
    figure.legend(loc="outside upper right", ncols=min(len(shown), 3))
    caption = f"This is {rate.phrase}, with {INTERVAL}s."
    if len(shown) < len(compared):
        caption += f" Of {len(compared)} groups, the two extremes and the largest others are drawn."
    yield finish(figure, f"The groups by {view.period_noun}", caption)


def drift_chart(view: ReportView) -> Iterator[Chart]:
    over, drift = view.report.get("over"), view.report.get("input_drift")
    if not (over and drift):
        return
    entries = [*drift["inputs"][:_MOST_INPUTS], *filter(None, [drift["score"]])]
    if not entries:
        return
    names = [wrapped(each["name"], 24, 1) for each in drift["inputs"][:_MOST_INPUTS]]
    names += ["The model's score"] * (drift["score"] is not None)
    figure = new_figure(1.0 + 0.24 * len(entries))
    axes, places = figure.subplots(), np.arange(len(over["periods"]))
    for row, entry in enumerate(entries):
        shifts = np.array(entry["by_period"], dtype=float)
        full = 1.0 if entry["measure"] == "mean" else 0.4
        drifted = np.array([each["name"] in entry["drifted_periods"] for each in over["periods"]])
        heights = 0.85 * np.minimum(np.nan_to_num(shifts) / full, 1)
        colours = np.where(drifted, ORANGE, "#b8c4cc")
        axes.bar(places, -heights, 0.8, bottom=row + 0.45, color=colours, linewidth=0)
        axes.axhline(row + 0.45, color="#e4e4e4", linewidth=0.6, zorder=0)
    axes.set_yticks(range(len(names)), names)
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)
    _name_periods(axes, over)
    handles = [
        Patch(color="#b8c4cc", label="Small, or may be chance"),
        Patch(color=ORANGE, label="Drifted"),
    ]
    figure.legend(handles=handles, loc="outside upper right", ncols=2)
    has_means = any(each["measure"] == "mean" for each in entries)
    caption = "A bar shows how far an input is from training. A full one is 40 points or more" + (
        ", or for a mean one standard deviation." if has_means else "."
    )
    if drift["inputs"][_MOST_INPUTS:]:
        caption += f" The JSON has the inputs after the first {_MOST_INPUTS}."
    yield finish(figure, f"Drift by {view.period_noun}", caption)


def _ends(figures: Sequence[Metric]) -> Floats:
    """[value, low or high; period], with NaN where there is none."""
    found = [[each.get(end, each["value"]) for each in figures] for end in ("value", "low", "high")]
    return np.array(found, dtype=np.float64)


def _marker_size(over: OverSection) -> float:
    return float(np.clip(250 / len(over["periods"]), 1.5, 5))


def _name_periods(axes: Axes, over: OverSection) -> None:
    names = [each["name"] for each in over["periods"]]
    step = -(-len(names) // (_MOST_TICKS if over["ordered"] else _MOST_SITE_TICKS))
    labels = [wrapped(name, 18, 1) for name in names[::step]]
    is_crowded = len(labels) * (max(map(len, labels)) + 2) > 70
    slanted: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    axes.set_xticks(range(0, len(names), step), labels, **(slanted if is_crowded else {}))
    axes.set_xlim(-0.6, len(names) - 0.4)
