"""Automatic Feature Reweighting (Qiu et al., 2023), which trains with no group label."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Literal

import numpy as np
from pydantic import Field

from fairhead.common.arrays import Ints
from fairhead.common.progress import ProgressReporter
from fairhead.methods.grid import FitRows, Grid, Settings
from fairhead.methods.last_layer import HeadMethod

if TYPE_CHECKING:
    from fairhead.methods.context import Classifier, Trial

Gamma = Annotated[float, Field(ge=0, le=100)]


class Afr(HeadMethod):
    """Refits the last layer on the validation rows, with more weight on those that it got wrong.

    Groups serve only to choose among the settings, so a small sample of them is enough.
    """

    name: Literal["afr"] = "afr"
    gamma: Grid[Gamma] = [0.0, 1.0, 1.5, 2.0, 3.0, 4.0, 5.0, 6.0, 8.0, 12.0]
    """A row's weight is exp(-gamma * p), where p is the plain head's chance for its true label."""
    l2: Grid[Annotated[float, Field(gt=0, le=1e6)]] = [0.01, 0.1, 0.3, 1.0]
    """How strongly the new head is pulled toward the plain one."""

    axes = ("gamma", "l2")
    # Where labels are noisy, a large gamma unlearns the task, which closes any gap.
    least_lead = 0.75

    @property
    def fit_rows(self) -> FitRows:
        return "validation"

    @property
    def needs_groups(self) -> bool:
        return any(len(self._values(axis)) > 1 for axis in self.axes)

    def train(
        self, trial: Trial, rows: Ints, grid: list[Settings], progress: ProgressReporter
    ) -> list[Classifier]:
        from scipy.special import softmax

        from fairhead.heads.linear import Head
        from fairhead.heads.logistic import Basis, Design, fit_logistic, torch_threads_only
        from fairhead.methods.context import Classifier

        context, fixed = trial.context, trial.context.margin_count
        plain, labels = context.baseline.train_only, context.population.labels[rows]
        features, weights = context.features_of(rows), self.weights(context.population, rows)[rows]
        weights = weights * context.class_weights(rows, weights)[labels]
        logits = plain.logits(context.fit_features[rows])
        chances = softmax(logits, axis=1)[np.arange(len(rows)), labels]
        basis = Basis.fit(features[:, fixed:], np.ones(len(rows)))
        design, offsets = Design(basis, features[:, fixed:]), (logits[:, 1:] - logits[:, :1]).T
        zero = np.zeros((1, len(offsets), len(basis.variances) + 1))
        # A booster's own trees keep their scale, so its whole head is divided by theirs.
        scale = plain.weight[0, 0] if fixed else 1.0
        classifiers = []
        for settings in grid:
            shares, l2 = weights * np.exp(-settings["gamma"] * chances), np.array([settings["l2"]])
            with torch_threads_only():
                (moved,) = fit_logistic(design, labels, shares, l2, zero, 1e-4, offsets)
            step = basis.head(moved)
            weight = plain.weight + np.pad(step.weight, ((0, 0), (fixed, 0)))
            classifiers.append(Classifier(Head(weight / scale, (plain.bias + step.bias) / scale)))
            progress(len(classifiers) / len(grid))
        return classifiers
