"""Turns a head's log-odds into probabilities, by Platt scaling."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import expit

from fairhead.common.arrays import Floats, Mask
from fairhead.common.sampling import relative

# Per standard deviation of the log-odds. Scores that say nothing, or point the wrong way, give
# nearly the base rate but keep their order.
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
    """Newton's method with step halving, on standardised scores."""
    design = np.stack([scores, np.ones_like(scores)], axis=1)
    base_rate = (weights * targets).mean()
    flat = math.log(base_rate / (1 - base_rate))

    def loss(line: Floats) -> float:
        outputs = design @ line
        return float((weights * (np.logaddexp(0, outputs) - targets * outputs)).mean())

    line = np.array([0.0, flat])
    for _ in range(100):
        fitted = expit(design @ line)
        gradient = design.T @ (weights * (fitted - targets))
        step = np.linalg.lstsq((design.T * (weights * fitted) * (1 - fitted)) @ design, gradient)[0]
        current = loss(line)
        while np.abs(step).max() > 1e-9 and loss(line - step) > current:
            step = step / 2
        line = line - step
        if np.abs(step).max() <= 1e-9:
            break
    return (line[0], line[1]) if line[0] > LEAST_SLOPE else (LEAST_SLOPE, flat)
