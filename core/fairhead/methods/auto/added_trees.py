"""Step 1 of `auto` for a booster: a few small trees that close its gap, grown without each fold."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, cast

import lightgbm
import numpy as np
from scipy.special import softmax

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
from fairhead.methods.auto.noise import Belief
from fairhead.methods.auto.soft_rates import SoftRates
from fairhead.methods.context import Classifier, Trial

_ROUNDS = 60
_TREES = {"num_leaves": 6, "learning_rate": 0.15, "lambda_l2": 1.0, "max_delta_step": 1.5}
"""Without a largest step, a steep penalty overshoots and swings from round to round."""
_PRICE = 6.0
"""Of a rate's deviation from the other groups', in units of the cross-entropy."""
_NOISE_ALLOWANCE = 100.0
_DUAL_STEP = 0.15
_SOFTNESS, _HARDNESS = 0.5, 0.01
_LEAST_CURVATURE = 0.05


@dataclass
class AddedTrees(Mixture):
    """The one direction is the added trees, and the one shared score is the bias.

    The baseline scales the booster's margins. The finished model divides its logits by that scale,
    which changes no decision and leaves the booster's own trees as they are.
    """

    booster: Booster
    grown: lightgbm.Booster
    """On all of the evidence."""
    may_reverse: ClassVar[bool] = False
    """A negative factor would turn monotone trees round."""

    @property
    def unseen_rows(self) -> Ints:
        context = self.evidence.context
        known = context.population.rows_in(Part.TRAIN, Part.VALIDATION)
        return known if context.unseen is None else known[context.unseen.trust[known] > 0]

    def as_shipped(self, logits: Floats) -> Floats:
        return np.asarray(logits / self.evidence.context.baseline.head.weight[0, 0])

    def _factor_and_head(self, blend: Floats) -> tuple[float, Head]:
        (along, shared), bias = self.parts(blend), self.evidence.context.baseline.head.bias
        head = Head(
            self.booster.head.weight, self.as_shipped(bias - bias[0] + np.r_[0, shared[:, 0]])
        )
        return float(self.as_shipped(along)[0]), head

    def logits(self, blend: Floats, rows: Ints) -> Floats:
        context, (factor, head) = self.evidence.context, self._factor_and_head(blend)
        logits, is_new = head.logits(context.fit_features[rows]), ~np.isin(rows, self.evidence.rows)
        # Out-of-fold scores stand in for the others, but a selection rate is set on real ones.
        is_new |= context.population.selection_rate is not None
        if is_new.any():
            matrix = context.trainer.inputs.read(rows[is_new])
            logits[is_new, 1:] += factor * _scores(self.grown, self.booster, matrix).T
        return logits

    def classifier(self, blend: Floats) -> Classifier:
        factor, head = self._factor_and_head(blend)
        trees = [
            replace(tree.scaled(factor), output=self.booster.outputs[tree.output])
            for tree in grown_trees(self.grown)
        ]
        return Classifier(head, self.booster.with_trees(trees) if factor else None)


def grow_trees(evidence: Evidence, trial: Trial) -> AddedTrees:
    context, booster = evidence.context, cast(Booster, evidence.context.backbone)
    model = booster.model
    columns = [list(map(int, c)) for c in (model.closed_columns, model.monotone, model.categorical)]
    settings = trial.notion.name, trial.seed, context.trainer.inputs.identity, list(booster.outputs)
    grow = partial(_grow, evidence, booster, trial)
    found = context.cached("added-trees", grow, *evidence.identity, *settings, columns)
    kept = evidence.is_trusted
    evidence = evidence.only(kept)
    base = _differences(context.baseline.head.logits(context.fit_features[evidence.rows]))
    grown = lightgbm.Booster(model_str=found["trees"].tobytes().decode())
    trees = np.compress(kept, found["scores"], axis=1)[None]
    return AddedTrees(evidence, base, trees, np.ones_like(base[:1]), booster, grown)


def _grow(evidence: Evidence, booster: Booster, trial: Trial) -> dict[str, Any]:
    """The trees that were grown on all rows, and each row's scores from trees grown without it."""
    context, model, count = evidence.context, booster.model, len(evidence.rows)
    margins, weights = (
        context.fit_features[evidence.rows],
        evidence.loss_weights(context.class_shares),
    )
    scale, shifts, _ = fit_scale(margins, evidence.labels, weights)
    start = _differences(scale * margins + shifts)
    rates = SoftRates(evidence, trial.notion, start)
    belief = Belief(rates, rates.read(start[None], rates.softness / 2), trial.seed)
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
        objective = _Objective(rates, belief, start, weights, inside, booster)
        grown = lightgbm.Booster(parameters, rows.subset(np.flatnonzero(inside).tolist()))
        for done in range(_ROUNDS):
            grown.update(fobj=objective)
            piece((done + 1) / _ROUNDS)
        return grown

    first, *pieces = trial.progress.pieces(1 + evidence.fold_count)
    grown, scores = grow(np.ones(count, dtype=bool), first), np.zeros_like(start)
    for fold, piece in enumerate(pieces):
        if (out := evidence.folds == fold).any():
            without = grown if out.all() else grow(~out, piece)
            scores[:, out] = _scores(without, booster, matrix[out])
    return {"trees": np.frombuffer(grown.model_to_string().encode(), np.uint8), "scores": scores}


class _Objective:
    """An augmented Lagrangian on the notion's rates, as LightGBM takes a custom objective.

    Deviations are counted on hard decisions, and only their gradient comes from blurred ones. The
    cross-entropy is taken against the booster's own chances, which are less noisy than the labels.
    """

    def __init__(
        self,
        rates: SoftRates,
        belief: Belief,
        start: Floats,
        weights: Floats,
        inside: Mask,
        booster: Booster,
    ) -> None:
        self._rates, self._belief, self._start = rates.within(inside[None]), belief, start
        self._rows = np.flatnonzero(inside)
        self._own_chances = softmax(with_first_class(start[:, inside]), axis=0)
        self._to_classes = np.eye(booster.width, dtype=np.float32)[:, list(booster.outputs)]
        self._shares = (weights[inside] / weights[inside].sum()).astype(np.float32)
        self._prices = belief.compared / (1 / _PRICE + _NOISE_ALLOWANCE * belief.variance)
        self._multipliers: Floats | float = 0.0

    def __call__(self, added: Floats, _: lightgbm.Dataset) -> tuple[Floats, Floats]:
        count, logits = len(self._rows), self._start.copy()
        inside = logits.take(self._rows, axis=1)
        inside += _differences(np.dot(added.reshape(count, -1), self._to_classes.T))
        logits[:, self._rows] = inside
        hard = self._rates.read(logits[None], _HARDNESS).values
        pull = self._belief.pull(hard, self._prices)[1]
        self._multipliers = self._multipliers + _DUAL_STEP * pull
        soft = self._rates.read(logits[None], _SOFTNESS)
        slopes = with_first_class(
            soft.to_logits(0, self._multipliers + pull)[0].take(self._rows, 1)
        )
        slopes[0] = -slopes.sum(axis=0)
        chances = softmax(with_first_class(inside), axis=0)
        gradient = slopes + self._shares * (chances - self._own_chances)
        curvature = self._shares * (chances * (1 - chances)).clip(min=_LEAST_CURVATURE)
        gradient, curvature = (count * each.T @ self._to_classes for each in (gradient, curvature))
        return gradient.squeeze(), curvature.squeeze()


def _scores(grown: lightgbm.Booster, booster: Booster, matrix: Floats) -> Floats:
    by_output = np.reshape(np.asarray(grown.predict(matrix, raw_score=True)), (len(matrix), -1))
    return _differences(by_output @ np.eye(booster.width)[list(booster.outputs)])


def _differences(logits: Floats) -> Floats:
    """[row, class] to [class - 1, row]."""
    return np.ascontiguousarray((logits[:, 1:] - logits[:, :1]).T, dtype=np.float32)
