"""Scores a search's candidates on held-out rows, chooses one, and gives the frontier."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fairhead.common.arrays import Floats, Ints, Mask
from fairhead.common.errors import InputError, Notice
from fairhead.common.population import Objective
from fairhead.common.progress import ProgressReporter
from fairhead.methods.context import Classifier, Fitted, Trial
from fairhead.metrics.intervals.margins import ONE_SIDED
from fairhead.metrics.points import score_heads
from fairhead.metrics.thresholds import shifts_to_point
from fairhead.notions import Notion

Train = Callable[[Trial, Ints, list[dict[str, Any]], ProgressReporter], Iterable[Classifier]]

_SCORED_ON_FITTED_ROWS = Notice(
    "tuned_on_fitted_rows",
    "The candidates were scored on validation rows that they had been fitted on, so the frontier "
    "and the calibrated probabilities are too hopeful. The test figures are not affected.",
)


@dataclass(frozen=True)
class Candidates:
    """Each candidate's figures on held-out rows. NaN is undefined."""

    settings: list[dict[str, Any]]
    objective_name: Objective
    objective: Floats
    notion: Notion
    fairness: Floats
    constant: Mask
    guessing: Mask
    """No better than a coin, which is as fair as a constant and as useless."""

    def frontier(self, chosen: int) -> list[dict[str, Any]]:
        """The chosen candidate and those that no other beats on both counts, fairest first."""
        points, best_objective = [], -np.inf
        for index in np.lexsort((-self.objective, -self.notion.sign * self.fairness)):
            unbeaten = self.objective[index] > best_objective and not self.constant[index]
            if unbeaten:
                best_objective = self.objective[index]
            if unbeaten or index == chosen:
                points.append(
                    {
                        self.objective_name: _defined(self.objective[index]),
                        self.notion.metric: _defined(self.fairness[index]),
                        "settings": self.settings[index],
                        "chosen": bool(index == chosen),
                    }
                )
        return points


def score_candidates(
    trial: Trial, settings: list[dict[str, Any]], logits: Floats, rows: Ints
) -> Candidates:
    population, objective = trial.context.population, trial.context.objective
    scores = score_heads(logits, population, rows, trial.notion, population.grouping.constrained)
    values = getattr(scores, objective)
    guessing = ~(scores.balanced_accuracy > _luck(population.labels[rows], population.evenness))
    return Candidates(
        settings, objective, values, trial.notion, scores.fairness, scores.constant, guessing
    )


def _luck(labels: Ints, evenness: float) -> float:
    """A balanced accuracy that guessing exceeds on these rows one time in twenty, at most."""
    counts = np.unique(labels, return_counts=True)[1]
    variance = evenness / 2 * (1 - evenness / 2)
    return float((1 + ONE_SIDED * np.sqrt((variance / counts).sum())) / max(len(counts), 1))


def _defined(value: float) -> float | None:
    return None if np.isnan(value) else float(value)


def search_grid(
    trial: Trial,
    grid: list[dict[str, Any]],
    folds: list[tuple[Ints, Ints]],
    final_rows: Ints,
    train: Train,
    least_lead: float = 0.0,
) -> Fitted:
    """Passes over candidates with less than `least_lead` of the best one's lead over guessing."""
    if len(grid) == 1 and not trial.needs_held_out:
        (only,) = train(trial, final_rows, grid, trial.progress)
        return Fitted(only.shifted(trial.context.shift(_finite(only))), final_rows, grid[0])

    needs_refit = len(folds) > 1 or not np.array_equal(folds[0][0], final_rows)
    *by_fold, refitting = trial.progress.split(*[len(grid) ** 0.5] * len(folds), float(needs_refit))
    classifiers: list[Classifier] = []
    fold_logits: list[Floats] = []
    for (fit_rows, score_rows), progress in zip(folds, by_fold, strict=True):
        classifiers, logits = [], []
        for classifier in train(trial, fit_rows, grid, progress):
            logits.append(trial.context.logits(classifier, score_rows).astype(np.float32))
            if not needs_refit:
                classifiers.append(classifier)
        fold_logits.append(np.stack(logits))

    rows = np.concatenate([score_rows for _, score_rows in folds])
    logits_by_candidate = np.concatenate(fold_logits, axis=1)
    shifts = shifts_to_point(trial.context.population, rows, logits_by_candidate)
    candidates = score_candidates(trial, grid, logits_by_candidate + shifts, rows)
    if trial.notion.form == "distance":  # Its gap has no upper limit, so it can outweigh accuracy.
        least_lead = max(least_lead, 0.5)
    if least_lead:
        weak = _weak(trial, logits_by_candidate + shifts, rows, least_lead)
        candidates = replace(candidates, guessing=candidates.guessing | weak)
    best = _best(candidates, trial)
    if needs_refit:
        (winner,) = train(trial, final_rows, [grid[best]], refitting)
    else:
        winner = classifiers[best]
    overlap = any(np.isin(score_rows, fit_rows).any() for fit_rows, score_rows in folds)
    shift = trial.context.shift(_finite(winner))
    return Fitted(
        winner.shifted(shift),
        final_rows,
        grid[best],
        candidates.frontier(best),
        (rows, logits_by_candidate[best] + shift.astype(np.float32)),
        (_SCORED_ON_FITTED_ROWS,) if overlap else (),
    )


def _weak(trial: Trial, logits: Floats, rows: Ints, least_lead: float) -> Mask:
    population = trial.context.population
    scores = score_heads(logits, population, rows, trial.notion, population.grouping.constrained)
    lead = np.nan_to_num(scores.balanced_accuracy - 1 / len(population.classes))
    return np.asarray(lead < least_lead * lead.max())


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
