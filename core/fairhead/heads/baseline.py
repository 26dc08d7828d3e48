"""The baseline: a head with no fairness constraint, which reports compare the fair one with."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor

from fairhead.common.arrays import Floats, Ints
from fairhead.heads.linear import Head
from fairhead.heads.logistic import Basis, cross_entropies, fit_logistic, logits_of

L2_GRID = (1e-1, 1e-2, 1e-3, 1e-4)


@dataclass(frozen=True)
class Baseline:
    head: Head
    """Fitted on train and validation rows."""
    train_only: Head
    """Fitted on train rows only, as a start for methods that are scored on validation rows."""


def fit_baseline(
    features: Tensor, labels: Tensor, weights: Tensor, class_weights: Tensor, is_train: Tensor
) -> Baseline:
    """Chooses the L2 strength by the loss on the rows that are not `is_train`, then refits."""
    basis = Basis.fit(features[is_train], weights[is_train])
    coordinates = basis.coordinates(features)
    weights, l2 = weights * class_weights[labels], features.new_tensor(L2_GRID)
    start = features.new_zeros(len(l2), len(class_weights) - 1, coordinates.shape[1])
    heads = fit_logistic(basis, coordinates, labels, weights * is_train, l2, start)
    losses = cross_entropies(logits_of(heads, coordinates), labels) @ (weights * ~is_train)
    best = torch.argmin(losses)[None]
    refitted = fit_logistic(basis, coordinates, labels, weights, l2[best], heads[best])
    return Baseline(basis.head(refitted[0]), basis.head(heads[best][0]))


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
