"""A row for each name and a panel for each quantity, with a dot and its interval per series."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from fairhead.common.schema import Metric
from fairhead.metrics.wording import Unit
from fairhead.report.html.charts.canvas import LINE_INCHES, MARKS, mark_in, new_figure, wrapped

_FAINT = 0.35
_MOST_TITLE_LINES = 16
"""Enough for a class's name of 200 letters."""


@dataclass(frozen=True)
class Panel:
    title: str
    unit: Unit
    figures: Mapping[str, Sequence[Metric]]
    """By series, one for each row."""
    faint: Sequence[bool] = ()
    line: float | None = None
    """Where to draw a dashed line, such as a budget."""


def named_rows(
    names: Sequence[str], columns: int, least_inches: float
) -> tuple[Figure, list[Axes]]:
    """Row `i` lies at the height `i`, counted downwards."""
    labels = [wrapped(name) for name in names]
    lines = max(label.count("\n") + 1 for label in labels)
    figure = new_figure(1.05 + len(labels) * max(least_inches, LINE_INCHES * lines + 0.06))
    panels = list(figure.subplots(1, columns, sharey=True, squeeze=False)[0])
    panels[0].set_yticks(range(len(labels)), labels)
    panels[0].set_ylim(len(labels) - 0.5, -0.5)
    for axes in panels:
        axes.tick_params(axis="y", length=0)
    return figure, panels


def dot_figure(names: Sequence[str], panels: Sequence[Panel], series: Mapping[str, str]) -> Figure:
    """`series` gives a title for each of the `MARKS` that is used."""
    figure, all_axes = named_rows(names, len(panels), 0.08 + 0.09 * len(series))
    headings = (panel.title + (", points" if panel.unit == "points" else "") for panel in panels)
    titles = [wrapped(each, 60 // len(panels), _MOST_TITLE_LINES) for each in headings]
    figure.set_figheight(figure.get_figheight() + LINE_INCHES * max(t.count("\n") for t in titles))
    for axes, panel, title in zip(all_axes, panels, titles, strict=True):
        for row in range(0, len(names), 2):
            axes.axhspan(row - 0.5, row + 0.5, color="#f4f4f4", linewidth=0, zorder=0)
        for place, side in enumerate(series):
            _draw(axes, panel, side, (place - (len(series) - 1) / 2) * 0.7 / len(series))
        if panel.line is not None:
            axes.axvline(panel.line, color="black", linestyle="--", linewidth=1)
        axes.set_title(title)
        axes.grid(axis="x")
        mark_in(panel.unit, axes.xaxis, most=max(3, 8 // len(panels)))
    if len(series) > 1:
        handles = [Line2D([], [], label=name, **MARKS[side]) for side, name in series.items()]
        figure.legend(handles=handles, loc="outside lower right", ncols=len(series))
    return figure


def _draw(axes: Axes, panel: Panel, side: str, shift: float) -> None:
    for is_faint in (False, True):
        dots = [
            (row + shift, each["value"], *(each.get(end, each["value"]) for end in ("low", "high")))
            for row, each in enumerate(panel.figures[side])
            if each["value"] is not None and bool(panel.faint and panel.faint[row]) == is_faint
        ]
        if dots:
            rows, values, lows, highs = zip(*dots, strict=True)
            alpha = _FAINT if is_faint else 1
            axes.hlines(rows, lows, highs, MARKS[side]["color"], linewidth=1.3, alpha=alpha)
            axes.plot(values, rows, linestyle="none", alpha=alpha, **MARKS[side])
