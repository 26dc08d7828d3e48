"""How metrics, figures and groups are written, in messages and on pages alike."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from fairhead.common.population import Grouping
    from fairhead.common.schema import Metric

Unit = Literal["percent", "points", "plain"]
"""A rate is a percentage, and a difference between rates is in percentage points."""

INTERVAL = "95% interval"
"""The two-sided interval beside every figure."""
BOUND = "one-sided bound"
"""The bound that decides a check. It is tighter than the interval, so it has its own name."""
FOUR_FIFTHS = 0.8
"""An impact ratio below this is flagged."""
UNEQUAL_BASE_RATES = (
    "When groups have different true rates, equal error rates or selection rates can force a model "
    "to overstate the chance for one group and understate it for another."
)

_METRICS: dict[str, tuple[str, Unit]] = {
    "equalized_odds_gap": ("Equalized-odds gap", "points"),
    "equal_opportunity_gap": ("Equal-opportunity gap", "points"),
    "demographic_parity_gap": ("Demographic-parity gap", "points"),
    "impact_ratio": ("Impact ratio", "plain"),
    "accuracy_gap": ("Accuracy gap", "points"),
    "worst_group_accuracy": ("Worst-group accuracy", "percent"),
    "recourse_gap": ("Recourse gap", "plain"),
    "balanced_accuracy": ("Balanced accuracy", "percent"),
    "accuracy": ("Accuracy", "percent"),
    "savings": ("Savings", "percent"),
    "selection_rate": ("Selection rate", "percent"),
    "mean_cost": ("Mean cost", "plain"),
    "auc": ("AUC", "plain"),
    "af": ("AF", "plain"),
    "margin_gap": ("Margin gap", "plain"),
    "robustness": ("Robustness", "plain"),
}
_MOST_EXTRA_DIGITS = 4


def metric_of(notion: str) -> str | None:
    """A notion's own metric, for the light client, which has no `notions`."""
    named = {"accuracy_equality": "accuracy_gap", "max_min": "worst_group_accuracy"}
    metric = named.get(notion, f"{notion}_gap")
    return metric if metric in _METRICS else None


def title_of(metric: str) -> str:
    """For a heading or the start of a sentence, such as "Equalized-odds gap"."""
    return _METRICS[metric][0] if metric in _METRICS else metric.replace("_", " ").capitalize()


def name_of(metric: str) -> str:
    """For the middle of a sentence, such as "equalized-odds gap" or "AUC"."""
    title = title_of(metric)
    return title if title.isupper() else title.lower()


def heading_of(metric: str) -> str:
    """For a column or an axis whose numbers leave out the word "points"."""
    return title_of(metric) + (", points" if unit_of(metric) == "points" else "")


def unit_of(metric: str) -> Unit:
    """A notion that is not listed above compares rates, so its gap is in points."""
    return _METRICS[metric][1] if metric in _METRICS else "points"


def unit_of_change(unit: Unit) -> Unit:
    return "points" if unit == "percent" else unit


def written(metric: str, value: float, *, against: float | None = None) -> str:
    """A metric's value in its own unit, such as "5.4 points", "81.0%" or "0.800"."""
    return amount(value, unit_of(metric), against=against)


def written_limit(metric: str, value: float) -> str:
    return limit(value, unit_of(metric))


def number(value: float, unit: Unit, *, signed: bool = False, against: float | None = None) -> str:
    """Formats a value in its unit, without the word "points".

    `against` is a limit that the value is compared with. Digits are added until rounding no longer
    puts the value on that limit or across it, so that 5.04 does not read as a budget of 5.0.
    """
    scale, digits = (1, 3) if unit == "plain" else (100, 1)
    scaled = scale * value
    if against is not None and (side := _side(scaled, scale * against)):
        for _ in range(_MOST_EXTRA_DIGITS):
            if _side(round(scaled, digits), scale * against) != side:
                digits += 1
    text = f"{scaled:{'+' if signed else ''}z,.{digits}f}".replace("-", "\N{MINUS SIGN}")
    return f"{text}%" if unit == "percent" else text


def _side(value: float, other: float) -> int:
    return 0 if math.isclose(value, other) else (1 if value > other else -1)


def amount(value: float, unit: Unit, *, signed: bool = False, against: float | None = None) -> str:
    text = number(value, unit, signed=signed, against=against)
    return f"{text} points" if unit == "points" else text


def limit(value: float, unit: Unit) -> str:
    """A number that the user gave, with all of its digits."""
    if unit == "plain":
        return f"{value:.10g}"
    text = f"{100 * value:.10g}"
    return f"{text}%" if unit == "percent" else f"{text} {'point' if text == '1' else 'points'}"


def interval(figure: Metric, unit: Unit, *, signed: bool = False) -> str:
    low, high = (number(end, unit, signed=signed) for end in (figure["low"], figure["high"]))
    return f"{low} to {high}"


def luck_in_words(metric: str, typical: float, rare: float) -> str:
    return (
        "If the model treated all groups alike, luck alone would show about "
        f"{written(metric, typical)} on this many rows, and {written(metric, rare)} or worse one "
        "time in twenty."
    )


def key_of(grouping: Grouping, group: int) -> dict[str, str]:
    values = zip(grouping.attributes, grouping.keys[group], strict=True)
    return {name: value for name, value in values if value is not None}


def group_name(grouping: Grouping, group: int) -> str:
    return ", ".join(f"{name}={value}" for name, value in key_of(grouping, group).items())


def attribute_name(grouping: Grouping) -> str:
    return " and ".join(grouping.attributes)


def listed(items: Sequence[str], most: int = 3) -> str:
    more = f"; and {len(items) - most} more" if len(items) > most else ""
    return "; ".join(items[:most]) + more


def round_outward(bound: float, upward: bool) -> float:
    """Rounds a bound to three decimals, away from the estimate, so that it still holds."""
    return (math.ceil if upward else math.floor)(round(bound * 1000, 9)) / 1000


def about(count: int) -> int:
    """Rounded up to two significant digits."""
    step = 10 ** max(len(str(count)) - 2, 0)
    return int(-(-count // step) * step)
