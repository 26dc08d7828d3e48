"""Turns a head's log-odds into probabilities, by Platt scaling."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

from fairhead.common.arrays import Floats, Mask
from fairhead.common.sampling import relative

# The least slope, per standard deviation of the log-odds. Uninformative or reversed scores then map
# to nearly the base rate, and still keep their order.
LEAST_SLOPE = 1e-3


@dataclass(frozen=True)
class Calibration:
    """probability = sigmoid(slope * log-odds + intercept), with a slope above 0."""

    slope: float
    intercept: float

    def __post_init__(self) -> None:
        if not (0 < self.slope < math.inf and math.isfinite(self.intercept)):
            raise ValueError("a calibration needs a finite intercept and a finite slope above 0")

    @classmethod
    def fit(cls, log_odds: Floats, is_positive: Mask, weights: Floats | None = None) -> Self:
        """Fit on rows that the head was not fitted on. With no rows, the map is the softmax."""
        scores = np.asarray(log_odds, dtype=np.float64)
        is_positive = np.asarray(is_positive, dtype=bool)
        if scores.ndim != 1 or scores.shape != is_positive.shape or not np.isfinite(scores).all():
            raise ValueError("calibration needs one finite score for each label")
        if not scores.size:
            return cls(1.0, 0.0)
        weights = np.ones(len(scores)) if weights is None else relative(weights)
        # Platt's soft targets keep the slope finite when the classes are separable.
        positives, negatives = weights[is_positive].sum(), weights[~is_positive].sum()
        targets = np.where(is_positive, (positives + 1) / (positives + 2), 1 / (negatives + 2))
        centre = scores.mean()
        scale = scores.std() if np.ptp(scores) > 1e-12 * abs(centre) else 1.0
        slope, intercept = _logistic_fit((scores - centre) / scale, targets, weights)
        return cls(float(slope / scale), float(intercept - slope * centre / scale))

    def apply(self, log_odds: Floats) -> Floats:
        scores = np.asarray(log_odds, dtype=np.float64)
        return np.asarray(expit(self.slope * scores + self.intercept))

    def to_json(self) -> dict[str, Any]:
        return {"method": "platt", "slope": self.slope, "intercept": self.intercept}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        if stored.get("method") != "platt":
            raise ValueError(f"unknown calibration method {stored.get('method')!r}")
        return cls(float(stored["slope"]), float(stored["intercept"]))


def _logistic_fit(scores: Floats, targets: Floats, weights: Floats) -> tuple[float, float]:
    """The slope and intercept of a weighted logistic regression on standardised scores."""
    design = np.stack([scores, np.ones_like(scores)])
    shares, flat = weights / len(weights), float(logit((weights * targets).mean()))

    def loss(line: Floats) -> tuple[Floats, Floats]:
        outputs = line @ design
        losses = np.logaddexp(0, outputs) - targets * outputs
        return shares @ losses, design @ (shares * (expit(outputs) - targets))

    line = minimize(loss, [0.0, flat], jac=True, method="BFGS", options={"gtol": 1e-12}).x
    return (line[0], line[1]) if line[0] > LEAST_SLOPE else (LEAST_SLOPE, flat)
