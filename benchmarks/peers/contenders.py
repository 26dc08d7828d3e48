"""Each contender turns one workbench's features into predictions for its test rows."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from fairlearn.reductions import EqualizedOdds, ErrorRate, ExponentiatedGradient
from oxonfair import DeepDataDict, DeepFairPredictor, group_metrics
from scipy.optimize import linprog
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.utils.class_weight import compute_sample_weight

from benchmarks.cases import NOTION
from fairhead.common.arrays import Floats, Ints
from fairhead.common.population import Part
from fairhead.methods.auto import Auto
from fairhead.methods.base import Method
from fairhead.methods.context import FitContext, Trial
from fairhead.methods.last_layer import Fdr

L2_GRID = (3e-2, 3e-3, 3e-4)
"""The strengths that `auto` blends."""
_PROGRAM_ROWS = 20_000


@dataclass(frozen=True)
class Contender:
    predict: Callable[..., Ints]
    grid: list[dict[str, Any]]
    """Settings to choose from on a development split. Fairhead's methods run on their defaults."""


def _ours(method: Method) -> Contender:
    def predict(context: FitContext, seed: int) -> Ints:
        fitted = method.fit(Trial(context, NOTION, None, seed, needs_held_out=False))
        return context.logits(fitted.classifier, context.population.rows_in(Part.TEST)).argmax(
            axis=1
        )

    return Contender(predict, [{}])


def _fairlearn(context: FitContext, seed: int, l2: float, bound: float, memorised: bool) -> Ints:
    population, features = context.population, _standardised(context)
    parts = (Part.VALIDATION,) if memorised else (Part.TRAIN, Part.VALIDATION)
    rows = population.rows_in(*parts)
    labels = population.labels[rows]
    costs = {"fp": 0.5 / np.mean(labels == 0), "fn": 0.5 / np.mean(labels == 1)}
    reduction = ExponentiatedGradient(
        _logistic(l2, len(rows), features.shape[1]),
        EqualizedOdds(difference_bound=bound),
        objective=ErrorRate(costs=costs),
    )
    reduction.fit(features[rows], labels, sensitive_features=population.grouping.codes[rows])
    return np.asarray(reduction.predict(features[population.rows_in(Part.TEST)], random_state=seed))


def _oxonfair(context: FitContext, seed: int, l2: float, bound: float) -> Ints:
    population, features = context.population, _standardised(context)
    labels, groups = population.labels, population.grouping.codes
    train, validation, test = map(population.rows_in, (Part.TRAIN, Part.VALIDATION, Part.TEST))
    label_head = _logistic(l2, len(train), features.shape[1]).set_params(class_weight="balanced")
    label_head.fit(features[train], labels[train])
    # Unweighted, it would never guess a small group, and OxonFair's search would fail.
    balance = compute_sample_weight("balanced", groups[train])
    group_head = Ridge(alpha=l2 * len(train)).fit(features[train], groups[train], balance)
    scores = np.stack([label_head.decision_function(features), group_head.predict(features)], 1)
    fair = DeepFairPredictor(labels[validation], scores[validation], groups[validation])
    fair.fit(group_metrics.balanced_accuracy, group_metrics.equalized_odds_max, bound)
    return np.asarray(fair.predict(DeepDataDict(labels[test], scores[test], groups[test])))


def _linear_post(context: FitContext, seed: int, l2: float, bound: float) -> Ints:
    """Xian and Zhao's attribute-blind rule for equalized odds, written from their method.

    A model of group and label together is fitted on the train rows, and calibrated on the
    validation rows. There, a linear program finds the price of each group's rates. A row is
    accepted if its gain in balanced accuracy exceeds the price of the rates that it moves.
    """
    population, features = context.population, _standardised(context)
    cells = 2 * population.grouping.codes + population.labels
    train, validation, test = map(population.rows_in, (Part.TRAIN, Part.VALIDATION, Part.TEST))
    joint = _logistic(l2, len(train), features.shape[1]).fit(features[train], cells[train])
    scores = joint.decision_function(features)
    calibration = LogisticRegression(max_iter=500).fit(scores[validation], cells[validation])
    chances = calibration.predict_proba(scores)
    labels, shares = calibration.classes_ % 2, chances[validation].mean(axis=0)
    gains = chances @ ((labels - 0.5) / np.bincount(labels, shares)[labels])
    moves = chances / shares

    # The unknowns are each row's chance of a yes, and each label's common rate.
    rows = np.random.default_rng(seed).permutation(validation)[:_PROGRAM_ROWS]
    moves *= shares / chances[rows].mean(axis=0)
    deviations = np.c_[moves[rows].T, -len(rows) * np.eye(2)[labels]]
    limits = np.full(2 * len(labels), len(rows) * bound / 2)
    solved = linprog(
        -np.r_[gains[rows], 0, 0], np.r_[deviations, -deviations], limits, bounds=(0, 1)
    )
    above, below = np.split(-solved.ineqlin.marginals, 2)
    return np.asarray(gains[test] > moves[test] @ (above - below), dtype=int)


def _standardised(context: FitContext) -> Floats:
    train = context.features[context.population.rows_in(Part.TRAIN)]
    variances = train.var(axis=0)
    return (context.features - train.mean(axis=0)) / np.sqrt(variances + 0.1 * variances.mean())


def _logistic(l2: float, rows: int, width: int) -> LogisticRegression:
    solver = "newton-cholesky" if width <= 128 else "lbfgs"
    return LogisticRegression(C=1 / (l2 * rows), solver=solver, max_iter=500)


def contenders(memorised: bool) -> dict[str, Contender]:
    """On a backbone that has `memorised` its rows, Fairlearn is given the validation rows alone."""
    return {
        "auto": _ours(Auto()),
        "fdr": _ours(Fdr()),
        "fairlearn": Contender(
            _fairlearn,
            [
                {"l2": l2, "bound": bound, "memorised": memorised}
                for l2, bound in product(L2_GRID, (0.005, 0.02))
            ],
        ),
        "linearpost": Contender(
            _linear_post,
            [{"l2": l2, "bound": bound} for l2, bound in product(L2_GRID, (0.002, 0.02))],
        ),
        "oxonfair": Contender(
            _oxonfair,
            [{"l2": l2, "bound": bound} for l2, bound in product(L2_GRID, (0.01, 0.02, 0.05))],
        ),
    }
