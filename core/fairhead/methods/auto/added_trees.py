"""Step 1 of `auto` for a booster: a few small trees that close its gap, grown without each fold."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import lightgbm
import numpy as np
import torch
from torch import Tensor

from fairhead.backbones.boosters.booster import Booster
from fairhead.backbones.boosters.folds import REPEATABLE
from fairhead.backbones.boosters.lightgbm_model import grown_trees
from fairhead.backbones.boosters.memorisation import fit_scale
from fairhead.common.arrays import Floats, Ints, Mask
from fairhead.common.population import Part
from fairhead.common.progress import ProgressReporter
from fairhead.heads.linear import Head
from fairhead.heads.logistic import with_first_class
from fairhead.methods.auto.blend import Mixture
from fairhead.methods.auto.evidence import Evidence
from fairhead.methods.auto.soft_rates import SoftRates
from fairhead.methods.context import Classifier, Trial
from fairhead.notions.cells import divisor

_ROUNDS = 60
_TREES = {"num_leaves": 6, "learning_rate": 0.08, "lambda_l2": 1.0}
_ROWS_PER_LEAF, _SHARE_PER_LEAF = 50, 0.01
_PRICE = 12.0
"""Of a rate's deviation from the other groups', in units of the cross-entropy."""
_NOISE_ALLOWANCE = 100.0
_DUAL_STEP = 0.15
_SOFTNESS, _HARDNESS = 0.2, 0.01
_LEAST_CURVATURE = 0.05
_AVERAGE = False


@dataclass
class AddedTrees(Mixture):
    """A blend is [the log of a scale, the added trees' factor, each later class's bias].

    Its logits are `scale * margins + factor * trees + bias`. The finished model divides them by
    the scale, which changes no decision and leaves the booster's own trees as they are.
    """

    evidence: Evidence
    start: Tensor
    booster: Booster
    grown: Sequence[lightgbm.Booster]
    scores: Tensor
    """[margins or trees, class - 1, row], each from trees that were not fitted on the row."""

    @property
    def unseen_rows(self) -> Ints:
        context = self.evidence.context
        known = context.population.rows_in(Part.TRAIN, Part.VALIDATION)
        return known if context.unseen is None else known[context.unseen.trust[known] > 0]

    def step_sizes(self, anchor: float) -> Tensor:
        return torch.full_like(self.start, 2.0)

    def held_out(self, kept: Mask) -> Callable[[Tensor], Tensor]:
        margins, trees = self.scores[..., self.evidence.context.runtime.tensor(kept)]
        return lambda blends: _mix(blends, margins, trees)

    def logits(self, blends: Tensor, rows: Ints) -> Floats:
        context = self.evidence.context
        trees = sum(
            _scores(each, self.booster, context.trainer.inputs.read(rows)) for each in self.grown
        ) / len(self.grown)
        scores = (
            self.evidence.tensor(_differences(each)) for each in (context.fit_features[rows], trees)
        )
        return with_first_class(_mix(self.as_shipped(blends), *scores)).mT.numpy(force=True)

    def classifier(self, blend: Tensor) -> Classifier:
        _, factor, *biases = self.as_shipped(blend)[0].tolist()
        trees = [
            replace(
                tree.scaled(abs(factor) / len(self.grown)), output=self.booster.outputs[tree.output]
            )
            for each in self.grown
            for tree in grown_trees(each)
        ]
        head = Head(self.booster.head.weight, np.array([0, *biases]))
        return Classifier(head, self.booster.with_trees(trees))

    def as_shipped(self, blends: Tensor) -> Tensor:
        log_scale = blends[..., :1]
        return torch.cat([torch.zeros_like(log_scale), blends[..., 1:] / log_scale.exp()], -1)


def _mix(blends: Tensor, margins: Tensor, trees: Tensor) -> Tensor:
    """A negative factor would turn monotone trees round."""
    log_scale, factor, biases = blends[..., :1], blends[..., 1:2].abs(), blends[..., 2:].mT
    return log_scale.exp() * margins + factor * trees + biases


def grow_trees(
    evidence: Evidence, booster: Booster, trial: Trial, progress: ProgressReporter
) -> AddedTrees:
    context, model = evidence.context, booster.model
    margins, labels = context.fit_features[evidence.rows], context.population.labels[evidence.rows]
    scale, shifts, _ = fit_scale(margins, labels, evidence.loss_weights())
    matrix = np.array(context.trainer.inputs.read(evidence.rows))
    matrix[:, list(model.closed_columns)] = 0
    parameters = (
        REPEATABLE
        | _TREES
        | {
            "objective": "none",
            "num_class": model.output_count,
            "min_data_in_leaf": max(
                min(_ROWS_PER_LEAF, len(matrix) // 20), round(_SHARE_PER_LEAF * len(matrix)), 1
            ),
            "monotone_constraints": list(model.monotone),
            "feature_pre_filter": False,
            "seed": trial.seed,
        }
    )
    rows = lightgbm.Dataset(
        matrix,
        np.zeros(len(matrix)),
        categorical_feature=list(model.categorical),
        params=parameters,
    ).construct()

    def grow(inside: Mask, piece: ProgressReporter) -> lightgbm.Booster:
        objective = _Objective(
            evidence.only(inside), trial, (scale * margins + shifts)[inside], booster
        )
        grown = lightgbm.Booster(parameters, rows.subset(np.flatnonzero(inside).tolist()))
        for done in range(_ROUNDS):
            grown.update(fobj=objective)
            piece((done + 1) / _ROUNDS)
        return grown

    *pieces, last = progress.pieces(evidence.fold_count + 1)
    held_out, by_fold = np.zeros_like(margins), []
    for fold, piece in enumerate(pieces):
        if (outside := evidence.folds == fold).any() and not outside.all():
            by_fold.append(grow(~outside, piece))
            held_out[outside] = _scores(by_fold[-1], booster, matrix[outside])
    scores = evidence.tensor(np.stack([_differences(margins), _differences(held_out)]))
    start = evidence.tensor(np.array([[np.log(scale), 1, *(shifts[1:] - shifts[0])]]))
    return AddedTrees(
        evidence,
        start,
        booster,
        by_fold if _AVERAGE else [grow(np.ones(len(matrix), dtype=bool), last)],
        scores,
    )


class _Objective:
    """The cross-entropy plus an augmented Lagrangian on the notion's rates, as LightGBM takes it.

    Deviations are counted on hard decisions, and only their gradient comes from blurred ones.
    """

    def __init__(self, evidence: Evidence, trial: Trial, start: Floats, booster: Booster) -> None:
        self._start, self._is_floor = evidence.tensor(start.T), trial.notion.form == "floor"
        self._to_classes = evidence.tensor(np.eye(booster.width)[:, list(booster.outputs)])
        self._rates = SoftRates(evidence, trial.notion, evidence.tensor(evidence.trust)[None])
        self._shares = evidence.tensor(evidence.loss_weights())
        self._truth = evidence.tensor(
            np.eye(booster.width)[:, evidence.population.labels[evidence.rows]]
        )
        self._multipliers: Tensor | float = 0.0

    def __call__(self, added: Floats, _: lightgbm.Dataset) -> tuple[Floats, Floats]:
        count = len(self._shares)
        added_logits = self._to_classes @ torch.tensor(added.reshape(count, -1).T).to(self._start)
        logits = (self._start + added_logits).requires_grad_()
        differences = (logits[1:] - logits[:1])[None]
        hard = self._rates.read(differences.detach(), _HARDNESS)
        prices = hard.compared / (1 / _PRICE + _NOISE_ALLOWANCE * hard.own_variance)
        axes = (1, 2) if self._is_floor else (1,)
        mean = (prices * hard.values).sum(axes, keepdim=True) / divisor(
            prices.sum(axes, keepdim=True)
        )
        pull = prices * (hard.values - mean)
        self._multipliers = self._multipliers + _DUAL_STEP * pull
        penalty = (
            (self._multipliers + pull) * self._rates.read(differences, _SOFTNESS).values
        ).sum()
        (slopes,) = torch.autograd.grad(penalty, logits)
        chances = logits.detach().softmax(0)
        gradient = slopes + self._shares * (chances - self._truth)
        curvature = self._shares * (chances * (1 - chances)).clamp(min=_LEAST_CURVATURE)
        gradient, curvature = (count * each.T @ self._to_classes for each in (gradient, curvature))
        return gradient.numpy(force=True).squeeze(), curvature.numpy(force=True).squeeze()


def _scores(grown: lightgbm.Booster, booster: Booster, matrix: Floats) -> Floats:
    """[row, class]"""
    raw = np.asarray(grown.predict(matrix, raw_score=True)).reshape(len(matrix), -1)
    return raw @ np.eye(booster.width)[list(booster.outputs)]


def _differences(logits: Floats) -> Floats:
    """From [row, class] to [class - 1, row], relative to the first class."""
    return (logits[:, 1:] - logits[:, :1]).T
