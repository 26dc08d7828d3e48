"""Step 1 of `auto`: fits the base heads with cross-validation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from fairhead.common.arrays import Floats, Ints, Mask
from fairhead.common.population import UNKNOWN, Part
from fairhead.common.progress import ProgressReporter
from fairhead.heads.logistic import Basis, cross_entropies, fit_logistic, logits_of, minimise, ridge
from fairhead.methods.auto.blend import Mixture
from fairhead.methods.auto.evidence import Evidence
from fairhead.methods.auto.soft_rates import RateEstimates, SoftRates
from fairhead.methods.context import Classifier
from fairhead.notions import Notion
from fairhead.notions.cells import divisor

_PENALTY = 100.0
_SOFTNESS = 0.2
_NOISE_ALLOWANCE = 10.0
"""Weakens the penalty on a rate with a large variance, since fitting its noise costs accuracy."""
_GROUP_RIDGE = 0.02
_MOST_GROUP_DIRECTIONS = 24


@dataclass
class Families(Mixture):
    """The base heads' scores, all linear in the features. A head gives one per class but one."""

    feature_basis: Basis
    directions: Tensor
    """[score, coordinate of the features]: each score's weights, averaged over the folds."""
    score_basis: Basis
    coordinates: Tensor
    """Each row's out-of-fold scores, in `score_basis`."""
    start: Tensor
    """The blend that gives the mean of the penalised heads."""
    evidence: Evidence
    """The rows, with a lower trust in those that the backbone has memorised."""

    @property
    def unseen_rows(self) -> Ints:
        context = self.evidence.context
        is_fresh = not context.saw_train_rows and self.evidence.trust.min() > 0.5
        return context.population.rows_in(Part.VALIDATION, *[Part.TRAIN] * bool(is_fresh))

    def step_sizes(self, anchor: float) -> Tensor:
        return self.score_basis.step_sizes(self.start.new_tensor([anchor]))

    def held_out(self, kept: Mask) -> Callable[[Tensor], Tensor]:
        chosen = self.coordinates[self.evidence.context.runtime.tensor(kept)]
        # Stored by column: with so few of them, a product is then several times faster.
        return partial(logits_of, coordinates=chosen.T.contiguous().T)

    def logits(self, blends: Tensor, rows: Ints) -> Floats:
        context = self.evidence.context
        return np.stack([context.logits(self.classifier(blend), rows) for blend in blends])

    def classifier(self, blend: Tensor) -> Classifier:
        on_scores = self.score_basis.unfold(blend)
        on_coordinates = on_scores[:, :-1] @ self.directions.double()
        on_coordinates[:, -1] += on_scores[:, -1]
        return Classifier(self.feature_basis.head(on_coordinates))


def fit_families(
    evidence: Evidence,
    notion: Notion,
    strengths: Sequence[float],
    progress: ProgressReporter,
    *,
    infer_group: bool,
) -> Families:
    """Plain and penalised logistic heads at each L2 strength, and ridge heads for the groups."""
    context, fold_count = evidence.context, evidence.fold_count
    features, labels = context.features_of(evidence.rows), context.labels_of(evidence.rows)
    basis = Basis.fit(features, evidence.tensor(evidence.weights))
    coordinates, width = basis.coordinates(features), len(context.population.classes) - 1
    folds = context.runtime.tensor(evidence.folds)

    def by_score(heads: Tensor) -> Tensor:
        """[strength and fold, class - 1, coordinate] to [score, fold, coordinate]."""
        return torch.unflatten(heads, 0, (-1, fold_count)).transpose(1, 2).flatten(0, 1)

    def held_out(directions: Tensor) -> Tensor:
        return (directions @ coordinates.T).gather(1, folds.expand(len(directions), 1, -1))[:, 0].T

    def mean_logits(heads: Tensor) -> Tensor:
        return torch.unflatten(held_out(by_score(heads)), 1, (-1, width)).mean(1)

    l2 = features.new_tensor(strengths).repeat_interleave(fold_count)
    outside = evidence.outside_each_fold.repeat(len(strengths), 1)
    shares = outside * evidence.tensor(evidence.loss_weights())
    shares /= shares.sum(1, keepdim=True)
    start = features.new_zeros(len(l2), width, coordinates.shape[1])
    plain = fit_logistic(basis, coordinates, labels, shares, l2, start, iterations=30)
    progress(0.3)

    sharpened = (2 * pad(mean_logits(plain), (1, 0))).softmax(1)
    correctness = sharpened.gather(1, labels[:, None])[:, 0].double().numpy(force=True)
    evidence = evidence.doubting_memorised_rows(correctness)
    rates = SoftRates(evidence, notion, outside * evidence.tensor(evidence.trust))

    def loss(heads: Tensor) -> Tensor:
        logits = logits_of(heads, coordinates)
        fit = (cross_entropies(logits, labels) * shares).sum(1) + ridge(heads, l2)
        return fit + _disparity(rates.read(logits, _SOFTNESS), notion)

    penalised = minimise(loss, plain, basis.step_sizes(l2), iterations=50)
    progress(1.0)

    groups = [_group_directions(evidence, basis, coordinates)] if infer_group else []
    directions = torch.cat([by_score(plain), by_score(penalised), *groups])
    scores = held_out(directions)
    spreads = scores.std(0).clamp(min=1e-6)
    score_basis = Basis.fit(scores / spreads)
    blendable = score_basis.coordinates(scores / spreads)
    # The coordinates are uncorrelated, so least squares is a projection on each.
    start = mean_logits(penalised).T @ blendable / blendable.square().sum(0)
    directions = directions.mean(1) / spreads[:, None]
    return Families(basis, directions, score_basis, blendable, start, evidence)


def _disparity(estimates: RateEstimates, notion: Notion) -> Tensor:
    """The penalty: weighted squared deviations of the groups' rates from their mean."""
    weights = estimates.compared / (1 / _PENALTY + _NOISE_ALLOWANCE * estimates.own_variance)
    axes = (1, 2) if notion.form == "floor" else (1,)
    mean = (weights * estimates.values).sum(axes, keepdim=True) / divisor(
        weights.sum(axes, keepdim=True)
    )
    return (weights * (estimates.values - mean) ** 2).sum((1, 2))


def _group_directions(evidence: Evidence, basis: Basis, coordinates: Tensor) -> Tensor:
    """Ridge heads [score, fold, coordinate] that predict the group, to shift its threshold."""
    grouping = evidence.population.grouping
    sizes, codes = grouping.constrained.rows.sum(axis=1), grouping.codes[evidence.rows]
    # The largest group is the reference category, so it needs no head.
    others = np.argsort(-sizes, kind="stable")[1 : 1 + _MOST_GROUP_DIRECTIONS]
    others = others[sizes[others] >= grouping.constrained.minimum]
    members = evidence.tensor(codes == others[:, None])[:, None]
    known = evidence.outside_each_fold * evidence.tensor(evidence.weights * (codes != UNKNOWN))
    shares = known / divisor(known.sum(1, keepdim=True))
    centred = members - (members * shares).sum(2, keepdim=True)
    covariances = (centred * shares) @ coordinates
    return covariances / pad(basis.variances + _GROUP_RIDGE, (0, 1), value=1.0)
