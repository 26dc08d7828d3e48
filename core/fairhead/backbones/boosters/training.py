"""Trains a new LightGBM booster, with early stopping."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import lightgbm
import numpy as np

from fairhead.backbones.base import Pretraining, UnseenFeatures
from fairhead.backbones.boosters.folds import FoldBoosters, fold_masks, has_ample_validation_rows
from fairhead.backbones.boosters.lightgbm_model import LightGbmModel, grown_trees
from fairhead.common.arrays import Ints, Mask
from fairhead.common.cache import writing
from fairhead.common.population import Part
from fairhead.common.progress import History, ProgressReporter
from fairhead.common.sampling import weights_among

_OWN_SETTINGS = {"name", "monotone", "num_iterations", "patience"}
"""LightGBM takes the others as they are."""
_FIXED = {"bagging_freq": 1, "max_cat_threshold": 8, "min_data_per_group": 30}
"""Small sets of categories overfit less than LightGBM's own 32."""
_SIGNS = {"increasing": 1, "decreasing": -1, None: 0}
_LEAST_BAG = 20
"""Rows that a round draws on average. LightGBM fails if it draws none."""
_ROUNDS_IN_EPOCH = 10
"""The history has an entry for so many rounds."""


class Trained(NamedTuple):
    model: LightGbmModel
    outputs: list[int]
    unseen: UnseenFeatures
    history: History


def train_booster(job: Pretraining, progress: ProgressReporter) -> Trained:
    """The mean of the folds' boosters or, with ample validation rows, one on the train rows."""
    population, count = job.population, len(job.population.classes)
    rows = population.rows_in(Part.TRAIN, Part.VALIDATION)
    if has_ample_validation_rows(population):
        held_out = [np.equal(population.parts[rows], Part.VALIDATION)]
    else:
        held_out = fold_masks(population, rows, job.seed)
    outputs = [population.positive or 0] if count == 2 else list(range(count))
    path = job.trainer.cache.path(
        "booster.npz",
        job.trainer.inputs.identity,
        [rows, population.labels[rows], weights_among(population, rows), *held_out],
        [job.settings.model_dump(exclude_none=True), outputs, job.seed, lightgbm.__version__],
    )
    if not path.exists():
        with writing(path) as draft:
            np.savez(draft, **_train(job, rows, held_out, outputs, progress))
    with np.load(path) as stored:
        model = LightGbmModel.from_bytes(stored["model"].tobytes())
        margins, trust = (
            np.full((len(population.labels), count), np.nan),
            np.zeros(len(population.labels)),
        )
        margins[rows], trust[rows] = stored["margins"], np.any(held_out, axis=0)
        history = json.loads(stored["history"].item())
    return Trained(model, outputs, UnseenFeatures(margins, trust), history)


def _train(
    job: Pretraining,
    rows: Ints,
    held_out: Sequence[Mask],
    outputs: Sequence[int],
    progress: ProgressReporter,
) -> Mapping[str, Any]:
    settings, most, patience = job.settings, job.settings.num_iterations or 1, job.settings.patience
    parameters = settings.model_dump(exclude=_OWN_SETTINGS, exclude_none=True) | _FIXED
    least_share = min(1, _LEAST_BAG / min(np.count_nonzero(~mask) for mask in held_out))
    parameters["bagging_fraction"] = max(parameters["bagging_fraction"], least_share)
    if monotone := settings.monotone:
        parameters["monotone_constraints"] = [_SIGNS[monotone.get(c.name)] for c in job.columns]
    categorical = [i for i, column in enumerate(job.columns) if column.categories is not None]
    folds = FoldBoosters(job, rows, held_out, outputs, categorical, parameters)
    empty = LightGbmModel(folds.boosters[0].model_to_string()).with_columns(job.columns)

    losses: list[float] = []
    history: History = []
    for done in range(1, most + 1):
        folds.grow()
        losses.append(folds.loss(held_out=True))
        best = 1 + int(np.argmin(losses)) if patience else done
        is_last = done == most or done - best >= (patience or most)
        if is_last or done % _ROUNDS_IN_EPOCH == 0:
            loss = folds.loss(held_out=False)
            history.append({"epoch": done, "loss": loss, "validation_loss": losses[-1]})
            progress(done / most, **history[-1])
        if is_last:
            break
        progress(done / most)

    # NaN stands for the finished model's own margins, which a single booster's are.
    margins = np.full((len(rows), len(job.population.classes)), np.nan)
    for fold, mask in enumerate(held_out if len(held_out) > 1 else []):
        margins[mask] = folds.margins(fold, mask, best)
    trees = [tree for each in folds.boosters for tree in grown_trees(each)[: best * len(outputs)]]
    model = empty.with_trees([tree.scaled(1 / len(held_out)) for tree in trees])
    content = np.frombuffer(model.to_bytes(), np.uint8)
    return {"model": content, "margins": margins, "history": json.dumps(history)}
