"""L2-regularised logistic regression by L-BFGS, for many heads at once.

A head is stored as `differences`: each class's weights minus those of the first class.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, pad

from fairhead.heads.linear import Head
from fairhead.heads.stacked import head_from_differences

_SCALE_FLOOR = 0.1
"""The share of the mean variance added to each, so that scaling does not inflate rare features."""
_TYPICAL_CURVATURE = 0.15
"""The logistic loss's curvature p(1 - p), averaged over the rows of a useful classifier."""


@dataclass(frozen=True)
class Basis:
    """A PCA of the standardised features. Coordinates end with a constant 1, for the bias."""

    mean: Tensor
    axes: Tensor
    variances: Tensor

    @classmethod
    def fit(cls, features: Tensor, weights: Tensor | None = None) -> "Basis":
        scales = features.new_ones(1) if weights is None else (weights / weights.mean())[:, None]
        mean = (features * scales).mean(0)
        centred = (features - mean).mul_(scales.sqrt())
        covariance = (centred.T @ centred).double() / len(features)
        variances = covariance.diagonal()
        scale = (variances + _SCALE_FLOOR * variances.mean()).rsqrt().where(variances > 0, 0.0)
        spectrum, axes = torch.linalg.eigh(covariance * scale * scale[:, None])
        kept = spectrum > 1e-6
        return cls(mean, (scale[:, None] * axes[:, kept]).to(mean), spectrum[kept].to(mean))

    def coordinates(self, features: Tensor) -> Tensor:
        return pad((features - self.mean) @ self.axes, (0, 1), value=1.0)

    def step_sizes(self, l2: Tensor) -> Tensor:
        """[head, 1, coordinate]: a diagonal preconditioner, from the approximate curvature."""
        curvature = _TYPICAL_CURVATURE * self.variances + l2[:, None]
        return pad(curvature, (0, 1), value=_TYPICAL_CURVATURE).rsqrt()[:, None]

    def unfold(self, differences: Tensor) -> Tensor:
        """Turns weights on coordinates into weights on features. The last column is the bias."""
        weight = differences[:, :-1].double() @ self.axes.double().T
        bias = differences[:, -1] - weight @ self.mean.double()
        return torch.cat([weight, bias[:, None]], dim=1)

    def head(self, differences: Tensor) -> Head:
        return head_from_differences(self.unfold(differences))


def logits_of(differences: Tensor, coordinates: Tensor) -> Tensor:
    """[head, class - 1, coordinate] to [head, class - 1, row]: the first class's logit is 0."""
    return torch.unflatten(differences.flatten(0, 1) @ coordinates.T, 0, differences.shape[:2])


def with_first_class(logits: Tensor) -> Tensor:
    return pad(logits, (0, 0, 1, 0))


def cross_entropies(logits: Tensor, labels: Tensor) -> Tensor:
    """[head, class - 1, row] to [head, row]."""
    if logits.shape[1] == 1:
        logits = logits.squeeze(1)
        return binary_cross_entropy_with_logits(
            logits, labels.to(logits).expand_as(logits), reduction="none"
        )
    chances = with_first_class(logits).log_softmax(1)
    return -chances.gather(1, labels.expand(len(logits), 1, -1)).squeeze(1)


def ridge(differences: Tensor, l2: Tensor) -> Tensor:
    """The L2 penalty. It does not depend on the order of the classes, and excludes the bias."""
    weights = pad(differences[..., :-1], (0, 0, 1, 0))
    return l2 * (weights - weights.mean(1, keepdim=True)).square().sum((1, 2))


def minimise(
    loss: Callable[[Tensor], Tensor], start: Tensor, step_sizes: Tensor, iterations: int
) -> Tensor:
    """L-BFGS on the sum of a stack of independent losses. Returns the best point that it saw."""
    steps = torch.zeros_like(start, requires_grad=True)
    optimizer = torch.optim.LBFGS(
        [steps],
        max_iter=iterations,
        history_size=12,
        tolerance_grad=1e-4,
        tolerance_change=1e-7,
        line_search_fn="strong_wolfe",
    )
    best, lowest = start, math.inf

    def evaluate() -> float:
        nonlocal best, lowest
        steps.grad = None
        point = start + steps * step_sizes
        total = loss(point).sum()
        if not math.isfinite(value := total.item()):
            raise OverflowError
        total.backward()
        if steps.grad is None or not steps.grad.isfinite().all():
            raise FloatingPointError("a finite loss has a gradient that is not")
        if value < lowest:
            best, lowest = point.detach(), value
        return value

    # On a non-smooth loss the line search can diverge. The best point so far is then kept.
    with suppress(OverflowError):
        optimizer.step(evaluate)
    if lowest == math.inf:
        raise FloatingPointError("the loss is not finite where the search starts")
    return best


def fit_logistic(
    basis: Basis,
    coordinates: Tensor,
    labels: Tensor,
    row_weights: Tensor,
    l2: Tensor,
    start: Tensor,
    iterations: int = 100,
    offsets: Tensor | None = None,
) -> Tensor:
    """One head per entry of `l2`. `row_weights` is [row], or [head, row] to fit on other rows.

    With `offsets` [class - 1, row], the heads only add to those logits.
    """
    shares = row_weights / row_weights.sum(-1, keepdim=True)

    def loss(differences: Tensor) -> Tensor:
        logits = logits_of(differences, coordinates)
        losses = cross_entropies(logits if offsets is None else logits + offsets, labels)
        return (losses * shares).sum(1) + ridge(differences, l2)

    return minimise(loss, start, basis.step_sizes(l2), iterations)
