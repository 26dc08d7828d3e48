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
from fairhead.heads.lbfgs import Scale, minimise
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
        rows = np.flatnonzero(weights)
        shares, first = features.new_tensor(weights[rows] / weights.sum()), features[rows[0]]
        # Measured from one row, a constant feature has a variance of exactly 0.
        centred = features.index_select(0, torch.from_numpy(rows).to(features.device)).sub_(first)
        offset = shares @ centred
        centred.sub_(offset).mul_(shares.sqrt()[:, None])
        covariance = _gram(centred).double()
        variances = covariance.diagonal()
        scale = (variances + _SCALE_FLOOR * variances.mean()).rsqrt().where(variances > 0, 0.0)
        spectrum, axes = torch.linalg.eigh(covariance * scale * scale[:, None])
        kept = spectrum > 1e-6
        parts = first + offset, scale[:, None] * axes[:, kept], spectrum[kept]
        return cls(*(part.to(features).numpy(force=True) for part in parts))

    def scale(self, l2: Floats, class_count: int, steepness: float = 1.0) -> Scale:
        """A preconditioner for heads, from the approximate curvature of the logistic loss."""
        curvature = steepness * _TYPICAL_CURVATURE * 4 / class_count
        by_axis = curvature * self.variances + 2 * l2[:, None]
        sizes = np.c_[by_axis, np.full(len(l2), curvature)][:, None] ** -0.5
        # Moving all differences together moves only the first class, so the loss is flat that way.
        together = (class_count**0.5 - 1) / (class_count - 1)
        return lambda steps: sizes * (steps + together * steps.sum(axis=1, keepdims=True))

    def head(self, differences: Floats) -> Head:
        weight = differences[:, :-1].astype(np.float64) @ self.axes.T
        bias = differences[:, -1] - weight @ self.mean
        return Head(np.pad(weight, ((1, 0), (0, 0))), np.pad(bias, (1, 0)))


def _gram(rows: Tensor) -> Tensor:
    """`rows.T @ rows`. It is symmetric, so only the blocks of one triangle are computed."""
    gram = rows.new_zeros(rows.shape[1], rows.shape[1])
    for start in range(0, len(gram), 128):
        gram[start : start + 128, start:] = rows[:, start : start + 128].T @ rows[:, start:]
    return gram.triu() + gram.triu(1).T


class Design:
    """Some rows in a basis. Their coordinates are never formed, which would cost many passes."""

    def __init__(self, basis: Basis, features: Tensor, *, in_place: bool = False) -> None:
        mean = features.new_tensor(basis.mean)
        self.basis, self._centred = basis, features.sub_(mean) if in_place else features - mean

    def logits(self, differences: Floats) -> Floats:
        """[..., coordinate] to [..., row]."""
        flat = differences.reshape(-1, differences.shape[-1]).astype(self.basis.axes.dtype)
        weights = torch.from_numpy(flat[:, :-1] @ self.basis.axes.T).to(self._centred)
        # With the rows first, a product with few columns is about twice as fast.
        product = (self._centred @ weights.T).T if len(flat) <= 16 else weights @ self._centred.T
        logits = np.ascontiguousarray(product.numpy(force=True))
        logits += flat[:, -1:]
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
    if logits.shape[1] == 1:
        truth = labels.astype(logits.dtype)
        losses -= logits[:, 0] * truth
        slopes -= truth
    else:
        rows = np.flatnonzero(labels)
        losses[:, rows] -= logits[:, labels[rows] - 1, rows]
        slopes[:, labels[rows] - 1, rows] -= 1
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

    scale = design.basis.scale(l2, 1 + start.shape[1])
    return minimise(loss, start, scale, _MOST_ITERATIONS, tolerance)


def close_enough(head: Floats, rows: int) -> float:
    """A tolerance that leaves a fit far nearer its optimum than sampling noise leaves that."""
    return float(np.clip(0.02 * (head.size / rows) ** 0.5, 1e-3, 6e-3))
