"""LightGBM boosters that are each trained without one fold, to score every row as a new one."""

from collections.abc import Mapping, Sequence
from typing import Any

import lightgbm
import numpy as np

from fairhead.backbones.base import Pretraining
from fairhead.common.arrays import Floats, Ints, Mask
from fairhead.common.population import Part, Population
from fairhead.common.sampling import deal_folds, group_totals, weights_among

REPEATABLE = {"deterministic": True, "force_col_wise": True, "verbosity": -1}
FOLDS = 4
_AMPLE_CELL_ROWS = 4000


def has_ample_validation_rows(population: Population) -> bool:
    """Whether they show every constrained rate to a point, so that train rows are not needed."""
    sizes = population.grouping.constrained
    counts = group_totals(population, population.rows_in(Part.VALIDATION))
    return bool((counts[sizes.rows >= sizes.minimum] >= _AMPLE_CELL_ROWS).all() and counts.any())


def fold_masks(population: Population, rows: Ints, seed: int) -> list[Mask]:
    folds = deal_folds(population, rows, FOLDS, seed)
    return [folds == fold for fold in np.unique(folds)]


class FoldBoosters:
    """One booster for each mask of `held_out`, trained on the other `rows`."""

    def __init__(
        self,
        job: Pretraining,
        rows: Ints,
        held_out: Sequence[Mask],
        outputs: Sequence[int],
        categorical: Sequence[int],
        settings: Mapping[str, Any],
    ) -> None:
        labels, classes = job.population.labels[rows], len(job.population.classes)
        self.matrix, self._to_classes = (
            job.trainer.inputs.read(rows),
            np.eye(classes)[list(outputs)],
        )
        parameters = {**REPEATABLE, **settings, "seed": job.seed, "objective": "binary"}
        if len(outputs) > 1:
            parameters |= {"objective": "multiclass", "num_class": classes}
        everything = lightgbm.Dataset(
            self.matrix,
            labels == outputs[0] if len(outputs) == 1 else np.argsort(outputs)[labels],
            weight=weights_among(job.population, rows),
            categorical_feature=list(categorical),
            params={**parameters, "feature_pre_filter": False},
        ).construct()
        self.boosters = []
        for mask in held_out:
            # A booster that had seen no row of a class would give it a margin near -35.
            trained = ~mask | ~np.isin(labels, labels[~mask])
            inside, outside = (everything.subset(m.nonzero()[0].tolist()) for m in (trained, mask))
            self.boosters.append(lightgbm.Booster(parameters, inside).add_valid(outside, "fold"))

    def grow(self) -> None:
        for booster in self.boosters:
            booster.update()

    def loss(self, *, held_out: bool) -> float:
        """The mean cross-entropy."""
        results = (b.eval_valid() if held_out else b.eval_train() for b in self.boosters)
        return float(np.mean([result[0][2] for result in results]))

    def margins(self, fold: int, chosen: Mask, rounds: int = -1) -> Floats:
        """[row, class]"""
        raw = self.boosters[fold].predict(self.matrix[chosen], num_iteration=rounds, raw_score=True)
        return np.reshape(np.asarray(raw), (-1, len(self._to_classes))) @ self._to_classes
