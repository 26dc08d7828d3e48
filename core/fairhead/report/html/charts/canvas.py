"""What all charts share: size, colours, labels, and embedding in the page."""

import base64
import io
import textwrap
import threading
import unicodedata
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from fairhead.metrics.wording import Unit
from fairhead.report.html.view import printable

WIDTH_INCHES = 7.2
LINE_INCHES = 0.15
MOST_ROWS = 40

# Okabe and Ito's colours. Shape and fill tell the series apart without them too.
BLUE, ORANGE, GREY = "#0072B2", "#D55E00", "#555555"
MARKS: dict[str, dict[str, Any]] = {
    "model": {"color": BLUE, "marker": "D", "markersize": 4.5},
    "baseline": {"color": ORANGE, "marker": "o", "markersize": 5, "markerfacecolor": "white"},
    "original": {"color": GREY, "marker": "s", "markersize": 4.5, "markerfacecolor": "white"},
}

_STYLE: dict[Any, Any] = {
    "text.parse_math": False,
    "text.usetex": False,
    # Left to the browser, which has fonts for every script.
    "svg.fonttype": "none",
    "svg.hashsalt": "fairhead",
    "font.size": 8.5,
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#888888",
    "axes.axisbelow": True,
    "grid.color": "#e4e4e4",
    "figure.constrained_layout.wspace": 0.06,
    "legend.frameon": False,
}
_DRAWING = threading.Lock()
"""Matplotlib's settings are global."""


@dataclass(frozen=True)
class Chart:
    title: str
    caption: str
    source: str
    """A data URL. As an image, the SVG can neither run scripts nor touch the page."""


@contextmanager
def drawing() -> Iterator[None]:
    with _DRAWING, matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings(
            "ignore", "Glyph .* missing from font|Matplotlib currently does not"
        )
        yield


def new_figure(height: float) -> Figure:
    return Figure((WIDTH_INCHES, height), layout="constrained")


def finish(figure: Figure, title: str, caption: str) -> Chart:
    figure.savefig(file := io.BytesIO(), format="svg", metadata={"Date": None, "Creator": None})
    encoded = base64.b64encode(file.getvalue()).decode()
    return Chart(title, caption, f"data:image/svg+xml;base64,{encoded}")


def mark_in(unit: Unit, axis: Axis, most: int = 4) -> None:
    axis.set_major_locator(MaxNLocator(most, steps=[1, 2, 5, 10]))
    scale, suffix = (1 if unit == "plain" else 100), "%" if unit == "percent" else ""
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{scale * value:z.6g}{suffix}"))


def wrapped(text: object, width: int = 32, most_lines: int = 3) -> str:
    """A long name loses its middle, since names tend to differ at their ends."""
    text = printable(text)
    if any(unicodedata.east_asian_width(letter) in "WF" for letter in text):
        width //= 2
    lines = textwrap.wrap(text, width)
    if len(lines) > most_lines:
        lines = [*lines[: most_lines - 1], "…" + text[-width + 1 :]]
    return "\n".join(lines)
