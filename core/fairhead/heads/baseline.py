"""The baseline: a head with no fairness constraint, which reports compare the fair one with."""

from dataclasses import dataclass

import torch
from torch import Tensor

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
