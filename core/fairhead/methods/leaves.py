"""A booster's stand-in for a last layer: the leaves of a few more trees, on top of its margins."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, cast

import lightgbm
import numpy as np

from fairhead.backbones.boosters.booster import Booster
from fairhead.backbones.boosters.folds import REPEATABLE
from fairhead.backbones.boosters.lightgbm_model import grown_trees
from fairhead.common.arrays import Floats, Ints
from fairhead.common.errors import Notice
from fairhead.common.population import Part
from fairhead.common.sampling import capped_sample
from fairhead.heads.linear import Head
from fairhead.methods.context import Classifier, FitContext, Fitted, Trial

_TREES = 16
_SETTINGS = {"num_leaves": 12, "learning_rate": 0.2, "feature_fraction": 0.5}
_MOST_ROWS_PER_CELL = 12_000
_NO_SPLITS = Notice(
    "only_threshold_moved",
    "The method could only move the booster's threshold. Its trees leave monotone columns alone, "
    "and found no other column to split on. The method `auto` can use monotone columns.",
)


@dataclass(frozen=True)
class _LeafFeatures:
    """Indexed by rows, it gives their margins and then a 1 for the leaf reached in each tree."""

    context: FitContext
    grown: lightgbm.Booster
    starts: Ints
    """Where each tree's leaves begin, and where the last one's end."""

    def __getitem__(self, rows: Ints) -> Floats:
        leaves = np.asarray(
            self.grown.predict(self.context.trainer.inputs.read(rows), pred_leaf=True)
        )
        reached = np.zeros((len(rows), self.starts[-1]), np.float32)
        np.put_along_axis(reached, leaves.reshape(len(rows), -1) + self.starts[:-1], 1, axis=1)
        return np.hstack([self.context.fit_features[rows], reached], dtype=np.float32)


def fit_on_leaves(trial: Trial, booster: Booster, fit: Callable[[Trial], Fitted]) -> Fitted:
    """Runs a last-layer method on the leaves, and writes the weights that it finds into them."""
    context, model, count = trial.context, booster.model, booster.width
    population = context.population
    rows = capped_sample(
        population, population.rows_in(Part.TRAIN), _MOST_ROWS_PER_CELL, trial.seed
    )
    matrix = np.array(context.trainer.inputs.read(rows))
    # Freely chosen leaves would break a monotone constraint, so the trees leave such columns alone.
    matrix[:, [*model.closed_columns, *np.flatnonzero(model.monotone)]] = 0
    objective: dict[str, Any] = {"objective": "multiclass", "num_class": count}
    grown = lightgbm.train(
        REPEATABLE | _SETTINGS | objective | {"seed": trial.seed},
        lightgbm.Dataset(
            matrix, population.labels[rows], categorical_feature=list(model.categorical)
        ),
        max(1, _TREES // count),
    )
    trees = grown_trees(grown)
    starts = np.cumsum([0, *(len(tree.leaf_values) for tree in trees)])
    features = cast(Floats, _LeafFeatures(context, grown, starts))
    saw_train_rows = context.unseen is not None and not context.unseen.trust.all()
    on_leaves = replace(context, features=features, unseen=None, saw_train_rows=saw_train_rows)
    fitted = fit(replace(trial, context=on_leaves))

    head = fitted.classifier.head
    leaves = np.split(head.weight[:, count:] - head.weight[:1, count:], starts[1:-1], axis=1)
    added = [
        replace(tree.with_leaves(values[label]), output=label)
        for tree, values in zip(trees, leaves, strict=True)
        for label in range(1, count)
    ]
    classifier = Classifier(Head(booster.head.weight, head.bias), booster.with_trees(added))
    warnings = () if any(tree.splits for tree in trees) else (_NO_SPLITS,)
    return replace(fitted, classifier=classifier, warnings=(*fitted.warnings, *warnings))
