"""Step 1 of `auto` for a booster: a few small trees that close its gap, grown without each fold."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import lightgbm
import numpy as np
import torch
from torch import Tensor

from fairhead.backbones.boosters.booster import Booster
from fairhead.backbones.boosters.folds import REPEATABLE
from fairhead.backbones.boosters.lightgbm_model import grown_trees
from fairhead.common.arrays import Floats, Ints, Mask
from fairhead.common.population import Part
from fairhead.common.progress import ProgressReporter
from fairhead.heads.baseline import fit_scale
from fairhead.heads.linear import Head
from fairhead.heads.logistic import with_first_class
from fairhead.methods.auto.blend import Mixture
from fairhead.methods.auto.evidence import Evidence
from fairhead.methods.auto.soft_rates import SoftRates
from fairhead.methods.context import Classifier, Trial
from fairhead.notions.cells import divisor

_ROUNDS = 60
_TREES = {"num_leaves": 6, "learning_rate": 0.15, "lambda_l2": 1.0, "max_delta_step": 1.5}
"""Without a largest step, a steep penalty overshoots and swings from round to round."""
_PRICE = 6.0
"""Of a rate's deviation from the other groups', in units of the cross-entropy."""
_NOISE_ALLOWANCE = 100.0
_DUAL_STEP = 0.15
_SOFTNESS, _HARDNESS = 0.5, 0.01
_LEAST_CURVATURE = 0.05
_LEAST_SCALE = 0.5
"""Of the scale that fits best. Below it, the added trees would outweigh the booster's own."""


@dataclass
class AddedTrees(Mixture):
    """A blend is [the log of a scale, the added trees' factor, each later class's bias].

    Its logits are `scale * margins + factor * trees + bias`. The finished model divides them by
    the scale, which changes no decision and leaves the booster's own trees as they are.
    """

    evidence: Evidence
    start: Tensor
    booster: Booster
    grown: lightgbm.Booster
    """On all of the evidence."""
    scores: Tensor
    """[margins or trees, class - 1, row], from trees that were not fitted on the row."""

    @property
    def unseen_rows(self) -> Ints:
        context = self.evidence.context
        known = context.population.rows_in(Part.TRAIN, Part.VALIDATION)
        return known if context.unseen is None else known[context.unseen.trust[known] > 0]

    def step_sizes(self, anchor: float) -> Tensor:
        return torch.full_like(self.start, 2.0)

    def held_out(self, kept: Mask) -> Callable[[Tensor], Tensor]:
        scores = self.scores[..., self.evidence.context.runtime.tensor(kept)]
        return partial(self._mix, scores=scores)

    def logits(self, blends: Tensor, rows: Ints) -> Floats:
        context = self.evidence.context
        matrix, margins = context.trainer.inputs.read(rows), context.fit_features[rows]
        scores = self.evidence.tensor(_scores(self.grown, self.booster, matrix, margins))
        return with_first_class(self._mix(self.as_shipped(blends), scores)).mT.numpy(force=True)

    def classifier(self, blend: Tensor) -> Classifier:
        _, factor, *biases = self.as_shipped(blend)[0].tolist()
        trees = [
            replace(tree.scaled(abs(factor)), output=self.booster.outputs[tree.output])
            for tree in grown_trees(self.grown)
        ]
        head = Head(self.booster.head.weight, np.array([0, *biases]))
        return Classifier(head, self.booster.with_trees(trees))

    def as_shipped(self, blends: Tensor) -> Tensor:
        scale = self._scale(blends)
        return torch.cat([torch.zeros_like(scale), blends[..., 1:] / scale], -1)

    def _scale(self, blends: Tensor) -> Tensor:
        least = (_LEAST_SCALE * self.start[0, 0].exp()).clamp(max=1)
        return blends[..., :1].exp().maximum(least)

    def _mix(self, blends: Tensor, scores: Tensor) -> Tensor:
        """A negative factor would turn monotone trees round."""
        factor, biases = blends[..., 1:2].abs(), blends[..., 2:].mT
        return self._scale(blends) * scores[0] + factor * scores[1] + biases


def grow_trees(
    evidence: Evidence, booster: Booster, trial: Trial, progress: ProgressReporter
) -> AddedTrees:
    context, model, count = evidence.context, booster.model, len(evidence.rows)
    margins, labels = context.fit_features[evidence.rows], context.population.labels[evidence.rows]
    scale, shifts, _ = fit_scale(margins, labels, evidence.loss_weights())
    matrix = np.array(context.trainer.inputs.read(evidence.rows))
    matrix[:, list(model.closed_columns)] = 0
    parameters = {
        **REPEATABLE,
        **_TREES,
        "objective": "none",
        "num_class": model.output_count,
        "min_data_in_leaf": max(min(50, count // 20), count // 100, 1),
        "monotone_constraints": list(model.monotone),
        "feature_pre_filter": False,
        "seed": trial.seed,
    }
    rows = lightgbm.Dataset(
        matrix, np.zeros(count), categorical_feature=list(model.categorical), params=parameters
    ).construct()

    def grow(inside: Mask, piece: ProgressReporter) -> lightgbm.Booster:
        start = scale * margins[inside] + shifts
        objective = _Objective(evidence.only(inside), trial, start, booster)
        grown = lightgbm.Booster(parameters, rows.subset(np.flatnonzero(inside).tolist()))
        for done in range(_ROUNDS):
            grown.update(fobj=objective)
            piece((done + 1) / _ROUNDS)
        return grown

    first, *pieces = progress.pieces(1 + evidence.fold_count)
    grown = grow(np.ones(count, dtype=bool), first)
    scores = _scores(grown, booster, matrix, margins)
    for fold, piece in enumerate(pieces):
        if (out := evidence.folds == fold).any() and not out.all():
            scores[..., out] = _scores(grow(~out, piece), booster, matrix[out], margins[out])
    start = np.array([[np.log(scale), 1, *(shifts[1:] - shifts[0])]])
    return AddedTrees(evidence, evidence.tensor(start), booster, grown, evidence.tensor(scores))


class _Objective:
    """An augmented Lagrangian on the notion's rates, as LightGBM takes a custom objective.

    Deviations are counted on hard decisions, and only their gradient comes from blurred ones. The
    cross-entropy is taken against the booster's own chances, which are less noisy than the labels.
    """

    def __init__(self, evidence: Evidence, trial: Trial, start: Floats, booster: Booster) -> None:
        self._start, self._is_floor = evidence.tensor(start.T), trial.notion.form == "floor"
        self._own_chances = self._start.softmax(0)
        self._to_classes = evidence.tensor(np.eye(booster.width)[:, list(booster.outputs)])
        self._rates = SoftRates(evidence, trial.notion, evidence.tensor(evidence.trust)[None])
        self._shares = evidence.tensor(evidence.loss_weights())
        self._multipliers: Tensor | float = 0.0

    def __call__(self, added: Floats, _: lightgbm.Dataset) -> tuple[Floats, Floats]:
        count = len(self._shares)
        added_logits = self._to_classes @ torch.tensor(added.reshape(count, -1).T).to(self._start)
        logits = (self._start + added_logits).requires_grad_()
        differences = (logits[1:] - logits[:1])[None]
        pull = self._pull(differences.detach())
        self._multipliers = self._multipliers + _DUAL_STEP * pull
        rates = self._rates.read(differences, _SOFTNESS).values
        (slopes,) = torch.autograd.grad(((self._multipliers + pull) * rates).sum(), logits)
        chances = logits.detach().softmax(0)
        gradient = slopes + self._shares * (chances - self._own_chances)
        curvature = self._shares * (chances * (1 - chances)).clamp(min=_LEAST_CURVATURE)
        gradient, curvature = (count * each.T @ self._to_classes for each in (gradient, curvature))
        return gradient.numpy(force=True).squeeze(), curvature.numpy(force=True).squeeze()

    def _pull(self, differences: Tensor) -> Tensor:
        """Each rate's deviation times its price, which is lower for a rate on few rows."""
        hard = self._rates.read(differences, _HARDNESS)
        prices = hard.compared / (1 / _PRICE + _NOISE_ALLOWANCE * hard.own_variance)
        axes = (1, 2) if self._is_floor else (1,)
        total = divisor(prices.sum(axes, keepdim=True))
        return prices * (hard.values - (prices * hard.values).sum(axes, keepdim=True) / total)


def _scores(grown: lightgbm.Booster, booster: Booster, matrix: Floats, margins: Floats) -> Floats:
    """[margins or trees, class - 1, row], relative to the first class."""
    by_output = np.reshape(np.asarray(grown.predict(matrix, raw_score=True)), (len(matrix), -1))
    trees = by_output @ np.eye(booster.width)[list(booster.outputs)]
    return np.stack([(each[:, 1:] - each[:, :1]).T for each in (margins, trees)])
