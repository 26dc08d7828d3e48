"""Estimates the margins that a team's booster would give its training rows if they were new.

A booster makes few errors on rows that it was trained on, so gaps there look smaller than they are.
"""

from collections.abc import Sequence

import numpy as np

from fairhead.backbones.base import Pretraining, UnseenFeatures
from fairhead.backbones.boosters.folds import FoldBoosters, fold_masks, has_ample_validation_rows
from fairhead.backbones.boosters.tree_model import TreeModel
from fairhead.common.arrays import Floats, Ints, Mask
from fairhead.common.cache import writing
from fairhead.common.errors import Notice
from fairhead.common.population import Part
from fairhead.common.progress import ProgressReporter
from fairhead.common.sampling import weights_among
from fairhead.heads.baseline import fit_scale

_LEAST_ROWS = 40
_LEAST_SCALE = 1.05
"""On its own training rows a booster fits better with larger margins. On new rows it does not."""
_IMITATION = {"learning_rate": 0.15, "min_data_in_leaf": 5, "lambda_l2": 1.0}
_MOST_ROUNDS = 400
_NOTABLE_OPTIMISM = 0.01
_TRUST_BESIDE_NEW_ROWS = 0.5


def forget_rows(
    model: TreeModel,
    outputs: Sequence[int],
    job: Pretraining,
    margins: Floats,
    progress: ProgressReporter,
) -> UnseenFeatures:
    population, trust = job.population, np.ones(len(margins))

    def sample(*parts: Part) -> tuple[Floats, Ints, Floats]:
        rows = population.rows_in(*parts)
        return margins[rows], population.labels[rows], weights_among(population, rows)

    seen = [
        part
        for part in (Part.TRAIN, Part.VALIDATION)
        if part not in job.unseen_parts and fit_scale(*sample(part))[0] > _LEAST_SCALE
    ]
    rows = population.rows_in(*seen)
    if seen == [Part.TRAIN] and has_ample_validation_rows(population):
        trust[rows] = 0
    if len(rows) < _LEAST_ROWS or not trust.all():
        return UnseenFeatures(margins, trust)

    _, labels, weights = seen_sample = sample(*seen)
    held_out = fold_masks(population, rows, job.seed)
    ingredients = job.trainer.inputs.identity, rows, *seen_sample, held_out, outputs, job.seed
    if not (path := job.trainer.cache.path("memorised.npy", *ingredients)).exists():
        # Class weights shift a booster's margins, which says nothing of how closely it fits.
        own_loss = fit_scale(*seen_sample, scales=(1, 1))[2]
        with writing(path) as draft:
            np.save(draft, _memorised(model, outputs, job, rows, held_out, own_loss, progress))
    corrected = margins.copy()
    corrected[rows] -= np.load(path)
    before, after = (
        np.average(each[rows].argmax(1) == labels, weights=weights) for each in (margins, corrected)
    )
    if before - after > _NOTABLE_OPTIMISM:
        trust[rows] = _TRUST_BESIDE_NEW_ROWS if len(seen) == 1 else 1
        message = (
            f"The booster seems to have been trained on {len(rows):,} of the rows that the added "
            f"trees are fitted on. It gets {before:.1%} of them right, and would get about "
            f"{after:.1%} if they were new. Fairhead has estimated their scores as new rows. "
            "Rows that the booster never saw would give a surer result."
        )
        job.trainer.warnings.append(Notice("rows_memorised", message))
    return UnseenFeatures(corrected, trust)


def _memorised(
    model: TreeModel,
    outputs: Sequence[int],
    job: Pretraining,
    rows: Ints,
    held_out: Sequence[Mask],
    own_loss: float,
    progress: ProgressReporter,
) -> Floats:
    """What a row's margins gain from being trained on, in boosters that fit as closely as this."""
    leaves = round(float(np.mean([len(tree.leaf_values) for tree in model.trees()]).clip(2, 255)))
    settings = _IMITATION | {"num_leaves": leaves}
    folds = FoldBoosters(job, rows, held_out, outputs, model.categorical, settings)
    for done in range(_MOST_ROUNDS):
        folds.grow()
        progress(done / _MOST_ROUNDS)
        if folds.loss(held_out=False) <= own_loss:
            break
    everyone, others = np.ones(len(rows), dtype=bool), max(len(held_out) - 1, 1)
    by_fold = (
        np.where(mask, -1, 1 / others)[:, None] * folds.margins(fold, everyone)
        for fold, mask in enumerate(held_out)
    )
    return np.asarray(sum(by_fold))
