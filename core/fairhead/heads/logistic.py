"""L2-regularised logistic regression, for many heads at once.

A head is stored as `differences`: each class's weights minus those of the first class. Logits are
laid out as [head, class - 1, row], and the first class's are 0.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from threadpoolctl import ThreadpoolController
from torch import Tensor

from fairhead.common.arrays import Floats, Ints
from fairhead.heads.lbfgs import minimise
from fairhead.heads.linear import Head

_SCALE_FLOOR = 0.1
"""The share of the mean variance added to each, so that scaling does not inflate rare features."""
_TYPICAL_CURVATURE = 0.15
"""The logistic loss's curvature p(1 - p), averaged over the rows of a useful classifier."""
_LOWEST_LOGIT = -40.0
"""Below the highest. Lower ones would give denormal chances, which are slow to compute with."""
_MOST_ITERATIONS = 100

_thread_pools = cache(ThreadpoolController)


@contextmanager
def torch_threads_only() -> Iterator[None]:
    """NumPy's products here are small, and its idle threads would take the cores from torch's."""
    with _thread_pools().select(internal_api="openblas").limit(limits=1):
        yield


@dataclass(frozen=True)
class Basis:
    """A PCA of the standardised features. Coordinates end with a constant 1, for the bias."""

    mean: Floats
    axes: Floats
    variances: Floats

    @classmethod
    def fit(cls, features: Tensor, weights: Floats) -> "Basis":
        shares = features.new_tensor(weights / weights.sum())
        # Measured from the first row, a constant feature has a variance of exactly 0.
        centred = features - features[0]
        offset = shares @ centred
        centred.sub_(offset).mul_(shares.sqrt()[:, None])
        covariance = (centred.T @ centred).double()
        variances = covariance.diagonal()
        scale = (variances + _SCALE_FLOOR * variances.mean()).rsqrt().where(variances > 0, 0.0)
        spectrum, axes = torch.linalg.eigh(covariance * scale * scale[:, None])
        kept = spectrum > 1e-6
        parts = features[0] + offset, scale[:, None] * axes[:, kept], spectrum[kept]
        return cls(*(part.to(features).numpy(force=True) for part in parts))

    def step_sizes(self, l2: Floats, curvature: float) -> Floats:
        """[head, 1, coordinate]: a diagonal preconditioner, from the approximate curvature."""
        by_axis = curvature * self.variances + l2[:, None]
        return np.asarray(np.c_[by_axis, np.full(len(l2), curvature)][:, None] ** -0.5)

    def head(self, differences: Floats) -> Head:
        weight = differences[:, :-1].astype(np.float64) @ self.axes.T
        bias = differences[:, -1] - weight @ self.mean
        return Head(np.pad(weight, ((1, 0), (0, 0))), np.pad(bias, (1, 0)))


class Design:
    """Some rows in a basis. Their coordinates are never formed, which would cost many passes."""

    def __init__(self, basis: Basis, features: Tensor) -> None:
        self.basis, self._centred = basis, features - features.new_tensor(basis.mean)

    def logits(self, differences: Floats) -> Floats:
        """[..., coordinate] to [..., row]."""
        flat = differences.reshape(-1, differences.shape[-1]).astype(self.basis.axes.dtype)
        weights = torch.from_numpy(flat[:, :-1] @ self.basis.axes.T).to(self._centred)
        # With the rows first, a product with so few columns is about twice as fast.
        logits = np.add((self._centred @ weights.T).numpy(force=True).T, flat[:, -1:], order="C")
        return np.asarray(logits.reshape(*differences.shape[:-1], len(self._centred)))

    def gradient(self, slopes: Floats) -> Floats:
        """The transpose of `logits`."""
        flat = slopes.reshape(-1, slopes.shape[-1])
        by_feature = (torch.from_numpy(flat).to(self._centred) @ self._centred).numpy(force=True)
        gradient = np.c_[by_feature @ self.basis.axes, flat.sum(axis=1)]
        return np.asarray(gradient.reshape(*slopes.shape[:-1], gradient.shape[1]))


def with_first_class(logits: Floats) -> Floats:
    return np.concatenate([np.zeros_like(logits[..., :1, :]), logits], axis=-2)


def chances_of(logits: Floats) -> tuple[Floats, Floats]:
    """The chances of every class but the first, and [head, row] the log of the odds' sum."""
    highest = np.maximum(logits.max(axis=-2, keepdims=True), 0)
    odds = logits - highest
    np.exp(np.maximum(odds, _LOWEST_LOGIT, out=odds), out=odds)
    totals = odds.sum(axis=-2, keepdims=True) + np.exp(np.maximum(-highest, _LOWEST_LOGIT))
    odds *= 1 / totals
    return odds, (highest + np.log(totals))[..., 0, :]


def cross_entropy(logits: Floats, labels: Ints, shares: Floats) -> tuple[Floats, Floats]:
    """Each head's loss, with the rows weighted by `shares`, and its gradient in the logits."""
    slopes, losses = chances_of(logits)
    is_label = labels == np.arange(1, 1 + logits.shape[1])[:, None]
    if logits.shape[1] == 1:
        truth = is_label.astype(logits.dtype)
        losses -= logits[:, 0] * truth
        slopes -= truth
    else:
        classes, rows = np.nonzero(is_label)
        losses[:, rows] -= logits[:, classes, rows]
        slopes[:, classes, rows] -= 1
    slopes *= shares[..., None, :]
    return (losses * shares).sum(axis=1).astype(np.float64), slopes


def ridge(differences: Floats, l2: Floats) -> tuple[Floats, Floats]:
    """The L2 penalty and its gradient. It ignores the order of the classes, and the bias."""
    slopes = differences - differences.sum(axis=1, keepdims=True) / (1 + differences.shape[1])
    slopes[..., -1] = 0
    return l2 * (slopes * differences).sum(axis=(1, 2)), 2 * l2[:, None, None] * slopes


def fit_logistic(
    design: Design,
    labels: Ints,
    row_weights: Floats,
    l2: Floats,
    start: Floats,
    tolerance: float = 1e-3,
    offsets: Floats | None = None,
) -> Floats:
    """One head per entry of `l2`. `row_weights` is [row], or [head, row] to fit on other rows.

    With `offsets` [class - 1, row], the heads only add to those logits.
    """
    shares = (row_weights / row_weights.sum(-1, keepdims=True)).astype(design.basis.axes.dtype)

    def loss(differences: Floats) -> tuple[Floats, Floats]:
        logits = design.logits(differences)
        if offsets is not None:
            logits += offsets
        values, slopes = cross_entropy(logits, labels, shares)
        penalty, pull = ridge(differences, l2)
        return values + penalty, design.gradient(slopes) + pull

    sizes = design.basis.step_sizes(l2, _TYPICAL_CURVATURE * 2 / (1 + start.shape[1]))
    return minimise(loss, start, sizes, _MOST_ITERATIONS, tolerance)
