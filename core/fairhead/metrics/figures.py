"""Metrics as JSON: a value with its 95% interval, or null with a reason."""

import math
from typing import Any

from fairhead.metrics.groups import Intervals
from fairhead.metrics.margins import TWO_SIDED, exact
from fairhead.metrics.measure import Bounded, Undefined

Json = dict[str, Any]


def figure(metric: Bounded | Undefined) -> Json:
    if isinstance(metric, Undefined):
        return {"value": None, "reason": metric.reason}
    return _interval(metric.value, metric.bound(-TWO_SIDED), metric.bound(TWO_SIDED))


def group_figure(intervals: Intervals | Undefined, group: int, rate: int = 0) -> Json:
    if isinstance(intervals, Undefined):
        return figure(intervals)
    place = rate, group
    if math.isnan(intervals.value[place]):
        return figure(intervals.otherwise)
    return _interval(intervals.value[place], intervals.low[place], intervals.high[place])


def _interval(value: float, low: float, high: float) -> Json:
    if not (math.isfinite(low) and math.isfinite(high)):
        raise FloatingPointError(f"the interval of {value} is not finite")
    return {"value": exact(value), "low": exact(low), "high": exact(high)}
