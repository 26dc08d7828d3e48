"""The baseline: a head with no fairness constraint, which reports compare the fair one with."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from torch import Tensor

from fairhead.common.arrays import Floats, Ints, Mask
from fairhead.heads.linear import Head
from fairhead.heads.logistic import (
    Basis,
    Design,
    close_enough,
    cross_entropy,
    fit_logistic,
    torch_threads_only,
)

L2_GRID = (1e-1, 1e-2, 1e-3, 1e-4)


@dataclass(frozen=True)
class Baseline:
    head: Head
    """Fitted on train and validation rows."""
    train_only: Head
    """Fitted on train rows only, as a start for methods that are scored on validation rows."""


@dataclass(frozen=True)
class PlainFit:
    """A logistic head with no constraint, as `differences` in a basis."""

    basis: Basis
    l2: float
    differences: Floats
    train_only: Floats

    @property
    def baseline(self) -> Baseline:
        return Baseline(self.basis.head(self.differences), self.basis.head(self.train_only))

    def to_arrays(self) -> dict[str, Floats]:
        heads = np.stack([self.differences, self.train_only])
        return {**vars(self.basis), "l2": np.array(self.l2), "heads": heads}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Floats]) -> "PlainFit":
        basis = Basis(arrays["mean"], arrays["axes"], arrays["variances"])
        return cls(basis, float(arrays["l2"]), *arrays["heads"])


@torch_threads_only()
def fit_plain(
    features: Tensor, labels: Ints, weights: Floats, class_weights: Floats, is_train: Mask
) -> PlainFit:
    """Chooses the L2 strength by the loss on the rows that are not `is_train`, then refits.

    It overwrites the features.
    """
    basis = Basis.fit(features, weights * is_train)
    design, weights = Design(basis, features, in_place=True), weights * class_weights[labels]
    head: Floats = np.zeros((1, len(class_weights) - 1, len(basis.variances) + 1))
    tolerance, tried = close_enough(head, len(labels)), []
    for l2 in np.array(L2_GRID)[:, None]:
        head = fit_logistic(design, labels, weights * is_train, l2, head, 2 * tolerance)
        tried.append((cross_entropy(design.logits(head), labels, weights * ~is_train)[0], l2, head))
        # Once a weaker penalty overfits, a yet weaker one would too, and is the slowest to fit.
        if len(tried) > 1 and tried[-1][0] > tried[-2][0]:
            break
    _, l2, head = min(tried, key=lambda each: float(each[0][0]))
    refitted = fit_logistic(design, labels, weights, l2, head, tolerance)
    return PlainFit(basis, float(l2[0]), refitted[0], head[0])


def fit_scale(
    margins: Floats, labels: Ints, weights: Floats, scales: tuple[float, float] = (0.05, 5)
) -> tuple[float, Floats, float]:
    """The factor and each class's shift under which a booster's margins fit best, and that loss."""
    count, margins, shares = margins.shape[1], margins.T.copy(), weights / weights.sum()
    truth = np.eye(count)[:, labels] * shares

    def loss(point: Floats) -> tuple[float, Floats]:
        logits = point[0] * margins + point[1:, None]
        logits -= logits.max(axis=0)
        totals = (odds := np.exp(logits)).sum(axis=0)
        slopes = odds * (shares / totals) - truth
        value = shares @ np.log(totals) - (logits * truth).sum()
        return value, np.append((slopes * margins).sum(), slopes.sum(axis=1))

    best = minimize(loss, np.eye(1 + count)[0], jac=True, bounds=[scales, *[(-20, 20)] * count])
    return float(best.x[0]), best.x[1:], float(best.fun)
