"""Choosing among a grid's candidates on held-out rows."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from fairhead.arrays import Floats, Ints
from fairhead.errors import InputError
from fairhead.frontier import Candidates, score_candidates
from fairhead.notices import Notice
from fairhead.progress import Meter
from fairhead.workbench import Classifier, Fitted, Trial

Train = Callable[[Trial, Ints, list[dict[str, Any]], Meter], Iterable[Classifier]]

_SCORED_ON_FITTED_ROWS = Notice(
    "tuned_on_fitted_rows",
    "The candidates were scored on validation rows that they had been fitted on, so the frontier "
    "and the calibrated probabilities are too hopeful. The test figures are not affected.",
)


def search_grid(
    trial: Trial,
    grid: list[dict[str, Any]],
    folds: list[tuple[Ints, Ints]],
    final_rows: Ints,
    train: Train,
) -> Fitted:
    if len(grid) == 1 and not trial.needs_held_out:
        (only,) = train(trial, final_rows, grid, trial.meter)
        return Fitted(_finite(only), final_rows, grid[0])

    needs_refit = len(folds) > 1 or not np.array_equal(folds[0][0], final_rows)
    *fold_meters, refit_meter = trial.meter.split(
        *[len(grid) ** 0.5] * len(folds), float(needs_refit)
    )
    classifiers: list[Classifier] = []
    fold_logits: list[Floats] = []
    for (fit_rows, score_rows), meter in zip(folds, fold_meters, strict=True):
        classifiers, logits = [], []
        for classifier in train(trial, fit_rows, grid, meter):
            logits.append(trial.bench.logits(classifier, score_rows).astype(np.float32))
            if not needs_refit:
                classifiers.append(classifier)
        fold_logits.append(np.stack(logits))

    rows = np.concatenate([score_rows for _, score_rows in folds])
    logits_by_candidate = np.concatenate(fold_logits, axis=1)
    candidates = score_candidates(trial, grid, logits_by_candidate, rows)
    best = _best(candidates, trial)
    if needs_refit:
        (winner,) = train(trial, final_rows, [grid[best]], refit_meter)
    else:
        winner = classifiers[best]
    overlap = any(np.isin(score_rows, fit_rows).any() for fit_rows, score_rows in folds)
    return Fitted(
        _finite(winner),
        final_rows,
        grid[best],
        candidates.frontier(best),
        (rows, logits_by_candidate[best]),
        (_SCORED_ON_FITTED_ROWS,) if overlap else (),
    )


def _best(candidates: Candidates, trial: Trial) -> int:
    """The best objective less unfairness, of those that vary, beat luck and keep the budget.

    Each of these three is dropped if no candidate passes it.
    """
    within = np.ones(len(candidates.settings), dtype=bool)
    if trial.budget is not None:
        within = trial.notion.sign * (candidates.fairness - trial.budget) >= 0
    objective = np.nan_to_num(candidates.objective, nan=-np.inf)
    trade_off = np.nan_to_num(objective + trial.notion.sign * candidates.fairness, nan=-np.inf)
    keys = objective, trade_off, within, ~candidates.guessing, ~candidates.constant
    return int(np.lexsort(keys)[-1])


def _finite(classifier: Classifier) -> Classifier:
    if not (np.isfinite(classifier.head.weight).all() and np.isfinite(classifier.head.bias).all()):
        raise InputError(
            "training_diverged",
            "The head's weights stopped being finite numbers.",
            field="method.learning_rate",
            hint="Lower the learning rate.",
        )
    return classifier
