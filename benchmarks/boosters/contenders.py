"""Each contender turns a split into decisions for its test rows, or into the chance of a yes."""

from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import fairgbm
import lightgbm
import numpy as np
from error_parity import RelaxedThresholdOptimizer
from fairlearn.reductions import EqualizedOdds, ErrorRate, ExponentiatedGradient
from oxonfair import DataDict, DeepDataDict, DeepFairPredictor, FairPredictor, group_metrics
from scipy.special import expit
from sklearn.base import BaseEstimator
from sklearn.model_selection import StratifiedKFold
from sklearn.utils.class_weight import compute_sample_weight

from benchmarks.boosters.splits import Split
from fairhead.common.arrays import Floats, Ints

LIGHTGBM = {"objective": "binary", "learning_rate": 0.15, "force_col_wise": True, "verbose": -1}
FOLDS = 4


def fairhead(split: Split, backbone: str) -> Floats:
    # A cache that outlived the run would hide a change in how backbones are trained.
    with TemporaryDirectory() as folder:
        table = split.case.but(backbone={"name": backbone}).run(Path(folder)).predictions
    if not np.array_equal(np.flatnonzero(table["split"].to_numpy() == "test"), split.test_rows):
        raise RuntimeError("the job drew other test rows than the peers were given")
    return table["prediction"].to_numpy()[split.test_rows] == split.positive


class Booster(BaseEstimator):
    """100 trees. LightGBM's own estimator takes categorical columns only as an option of `fit`."""

    def __init__(self, settings: dict[str, Any], categorical: list[int]) -> None:
        self.settings, self.categorical = settings, categorical

    def fit(self, inputs: Floats, labels: Ints, sample_weight: Floats) -> Self:
        rows = lightgbm.Dataset(
            inputs, labels, weight=sample_weight, categorical_feature=self.categorical
        )
        self.trees_ = lightgbm.train(LIGHTGBM | self.settings, rows, 100)
        return self

    def predict(self, inputs: Floats) -> Ints:
        return (self.trees_.predict(inputs) > 0.5).astype(int)


def unconstrained(split: Split, **trees: Any) -> Floats:
    weights = compute_sample_weight("balanced", split.labels)
    booster = Booster(trees, split.categorical).fit(split.inputs, split.labels, weights)
    return booster.predict(split.test_inputs)


def fit_fairlearn(split: Split, bound: float, **trees: Any) -> ExponentiatedGradient:
    reduction = ExponentiatedGradient(
        Booster(trees, split.categorical),
        EqualizedOdds(difference_bound=bound),
        objective=ErrorRate(costs=_balanced_costs(split)),
    )
    return reduction.fit(split.inputs, split.labels, sensitive_features=split.groups)


def fairlearn(split: Split, **settings: Any) -> Floats:
    reduction = fit_fairlearn(split, **settings)
    return sum(
        weight * reduction.predictors_[at].predict(split.test_inputs)
        for at, weight in reduction.weights_.items()
        if weight
    )


def fair_gbm(split: Split, balance: str, step: float, num_leaves: int) -> Floats:
    """It refuses weights, so it aims at balanced accuracy by its threshold or by repeated rows."""
    rows, threshold = np.arange(len(split.labels)), split.labels.mean()
    if balance == "repeat":
        classes = [rows[split.labels == label] for label in (0, 1)]
        rows = np.concatenate([np.resize(each, max(map(len, classes))) for each in classes])
        threshold = 0.5
    settings = LIGHTGBM | {
        "objective": "constrained_cross_entropy",
        "constraint_type": "FPR,FNR",
        "score_threshold": threshold,
        "multiplier_learning_rate": step,
        "num_leaves": num_leaves,
        "learning_rate": 0.1,
    }
    data = fairgbm.Dataset(
        split.inputs[rows], split.labels[rows], constraint_group=split.groups[rows]
    )
    booster = fairgbm.train(settings, data, 200, categorical_feature=split.categorical or "auto")
    return booster.predict(split.test_inputs) > threshold


def error_parity(split: Split, bound: float) -> Floats:
    held_out, test = map(expit, _logits(split, "labels"))
    costs = _balanced_costs(split)
    thresholds = RelaxedThresholdOptimizer(
        predictor=lambda scores: scores,
        tolerance=bound,
        false_pos_cost=costs["fp"],
        false_neg_cost=costs["fn"],
        seed=split.seed,
    )
    thresholds.fit(held_out, split.labels, group=split.groups)
    return np.mean([thresholds.predict(test, group=split.test_groups) for _ in range(100)], axis=0)


def oxonfair(split: Split, search: str, bound: float) -> Floats:
    fair, test = _oxonfair_frontier(split, search)
    fair.fit(
        group_metrics.balanced_accuracy, group_metrics.equalized_odds_max, bound, recompute=False
    )
    return np.asarray(fair.predict(test))


@lru_cache(maxsize=2)
def _oxonfair_frontier(split: Split, search: str) -> tuple[FairPredictor, dict[str, Any]]:
    """`fast` has a threshold for each guess of the group; `hybrid` adds the guess to the logit."""
    held_out, test = (
        np.column_stack([label, expit(group)])
        for label, group in zip(_logits(split, "labels"), _logits(split, "groups"), strict=True)
    )
    unknown = np.zeros(len(test), dtype=int)
    if search == "hybrid":
        fair = DeepFairPredictor(split.labels, held_out, split.groups)
        return fair, DeepDataDict(unknown, test, unknown)
    fair = FairPredictor(
        lambda scores: expit(np.column_stack([-scores[:, 0], scores[:, 0]])),
        DataDict(split.labels, held_out, split.groups),
        inferred_groups=lambda scores: np.column_stack([1 - scores[:, 1], scores[:, 1]]),
    )
    return fair, DataDict(unknown, test, unknown)


@lru_cache(maxsize=2)
def _logits(split: Split, target: str) -> tuple[Floats, Floats]:
    """Out-of-fold logits, and the folds' mean logits for the test rows.

    A post-processor thus sets its thresholds on four times the rows of the validation part.
    """
    values = getattr(split, target)
    weights = compute_sample_weight("balanced", values)
    data = lightgbm.Dataset(
        split.inputs, values, weight=weights, categorical_feature=split.categorical
    )
    folds = StratifiedKFold(FOLDS, shuffle=True, random_state=split.seed)
    parts = list(folds.split(values, 2 * split.groups + split.labels))
    settings = LIGHTGBM | {"num_leaves": 10, "early_stopping_round": 15}
    fitted = lightgbm.cv(settings, data, 300, folds=parts, return_cvbooster=True)["cvbooster"]
    held_out = np.empty(len(values))
    for booster, (_, rows) in zip(fitted.boosters, parts, strict=True):
        held_out[rows] = booster.predict(split.inputs[rows], raw_score=True)
    return held_out, np.mean(fitted.predict(split.test_inputs, raw_score=True), axis=0)


def _balanced_costs(split: Split) -> dict[str, float]:
    rate = split.labels.mean()
    return {"fp": 0.5 / (1 - rate), "fn": 0.5 / rate}
