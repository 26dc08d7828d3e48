"""How groups, labels and figures are named in a report's sentences."""

import math
from collections.abc import Sequence

from fairhead.population import Grouping


def key_of(grouping: Grouping, group: int) -> dict[str, str]:
    return dict(zip(grouping.attributes, grouping.keys[group], strict=True))


def group_name(grouping: Grouping, group: int) -> str:
    return ", ".join(f"{name}={value}" for name, value in key_of(grouping, group).items())


def attribute_name(grouping: Grouping) -> str:
    return " and ".join(grouping.attributes)


def listed(items: Sequence[str], most: int = 3) -> str:
    more = f"; and {len(items) - most} more" if len(items) > most else ""
    return "; ".join(items[:most]) + more


def round_outward(bound: float, upward: bool) -> float:
    """To three decimals, away from the estimate, so that the rounded claim still holds."""
    return (math.ceil if upward else math.floor)(bound * 1000) / 1000


def about(count: int) -> int:
    """Rounded up to two significant digits."""
    step = 10 ** max(len(str(count)) - 2, 0)
    return int(-(-count // step) * step)
