"""Runs `auto`: fits the base heads, blends them for several aims, and chooses one blend."""

from collections.abc import Sequence
from dataclasses import asdict

import numpy as np
from torch import Tensor

from fairhead.backbones.boosters.booster import Booster
from fairhead.common.arrays import Floats, Ints, Mask
from fairhead.common.errors import Notice
from fairhead.common.population import Part
from fairhead.heads.logistic import with_first_class
from fairhead.methods.auto.added_trees import grow_trees
from fairhead.methods.auto.blend import Aim, Blender, Mixture
from fairhead.methods.auto.evidence import Evidence
from fairhead.methods.auto.families import fit_families
from fairhead.methods.auto.goals import attainable, excesses
from fairhead.methods.auto.soft_rates import RateEstimates
from fairhead.methods.context import Fitted, Trial
from fairhead.methods.search import score_candidates
from fairhead.metrics.thresholds import shifts_to_point
from fairhead.metrics.wording import name_of, written, written_limit

TRADE_OFFS = [Aim(fairness_weight=weight) for weight in (0.0, 0.2, 0.4, 0.7, 1.0, 2.0)]
WITHIN_BUDGET = [Aim(budget_weight=weight) for weight in (30.0, 300.0)]
_TOLERATED_EXCESS = 0.003
"""A squared penalty never drives an excess to exactly zero."""
_AS_NEAR = 1.1
"""If the budget is out of reach, gaps within this factor of the nearest count as equally good."""


def fit_auto(
    trial: Trial, strengths: Sequence[float], fold_count: int, *, infer_group: bool
) -> Fitted:
    context = trial.context
    fitting, blending, scoring = trial.progress.split(4, 1, 3 * trial.needs_held_out)
    evidence = Evidence.gather(context, fold_count, trial.seed)
    mixture: Mixture
    if isinstance(context.backbone, Booster):
        mixture = grow_trees(evidence, context.backbone, trial, fitting)
    else:
        mixture = fit_families(evidence, trial.notion, strengths, fitting, infer_group=infer_group)
    aims = TRADE_OFFS if trial.budget is None else TRADE_OFFS + WITHIN_BUDGET
    settings = [asdict(aim) for aim in aims]

    blender = Blender(mixture, trial, np.ones(len(evidence.rows), dtype=bool))
    blends, rows = blender.fit(aims), mixture.unseen_rows
    logits = mixture.logits(blends, rows)
    shifts = _shifts(trial, logits, rows)
    constant = score_candidates(trial, settings, logits + shifts, rows).constant
    best = _best(blender, blends, constant, trial)
    warnings = _out_of_reach(_as_decided(blender, blends, trial), best, trial)
    classifier = mixture.classifier(blends[best]).shifted(shifts[best, 0])
    known = context.population.rows_in(Part.TRAIN, Part.VALIDATION)
    blending(1.0)
    if not trial.needs_held_out:
        return Fitted(classifier, known, settings[best], warnings=warnings)

    # The frontier needs held-out scores. Rows outside the sample already have them. The others were
    # used to tune the blends, so each fold is scored by blends that are tuned again without it.
    for fold in range(fold_count):
        inside = evidence.folds == fold
        scored = inside & np.isin(evidence.rows, rows)
        others = mixture.as_shipped(Blender(mixture, trial, ~inside).fit(aims))
        held_out = mixture.held_out(scored)(others)
        logits[:, np.searchsorted(rows, evidence.rows[scored])] = with_first_class(
            held_out
        ).mT.numpy(force=True)
        scoring((fold + 1) / fold_count)
    logits += _shifts(trial, logits, rows)
    frontier = score_candidates(trial, settings, logits, rows).frontier(best)
    return Fitted(classifier, known, settings[best], frontier, (rows, logits[best]), warnings)


def _shifts(trial: Trial, logits: Floats, rows: Ints) -> Floats:
    """[blend, 1, class]: what gives each the selection rate. For costs, a blend tunes its bias."""
    population = trial.context.population
    if population.selection_rate is None:
        return np.zeros_like(logits[:, :1])
    return shifts_to_point(population, rows, logits)


def _best(blender: Blender, blends: Tensor, constant: Mask, trial: Trial) -> int:
    """The blend with the best AF or, with a budget, the most accurate one that comes nearest."""

    def highest(*keys: Tensor) -> int:
        """The best blend that is not constant. The last key decides, and others break ties."""
        return int(np.lexsort((*(key.numpy(force=True) for key in keys), ~constant))[-1])

    if trial.budget is None:
        return highest(-blender.loss(blends, Aim(fairness_weight=1.0)))
    estimates, sign = blender.read(blends), trial.notion.sign
    excess = excesses(estimates, trial.notion, trial.budget).norm(dim=1)
    fairness = sign * attainable(_as_decided(blender, blends, trial), trial.notion)
    keeps = (fairness >= sign * trial.budget) & trial.context.population.has_operating_point
    nearest = highest(estimates.objective, -(excess - _TOLERATED_EXCESS).relu(), keeps)
    if fairness[nearest] >= sign * trial.budget:
        return nearest
    # With many small groups, enforcing each pair's margin costs accuracy and leaves the gap as is.
    as_near = fairness >= fairness[nearest] * (1 if sign > 0 else _AS_NEAR)
    return highest(estimates.objective + fairness, as_near)


def _as_decided(blender: Blender, blends: Tensor, trial: Trial) -> RateEstimates:
    """In a tail of the scores, smoothing can hide a gap, most of all beside many tied rows."""
    return blender.read(blends, is_sharp=trial.context.population.has_operating_point)


def _out_of_reach(estimates: RateEstimates, best: int, trial: Trial) -> tuple[Notice, ...]:
    notion, reached = trial.notion, float(attainable(estimates, trial.notion)[best])
    if trial.budget is None or notion.sign * (reached - trial.budget) >= 0:
        return ()
    message = (
        f"The budget of {written_limit(notion.metric, trial.budget)} is out of reach. With these "
        f"features and this many rows, the {name_of(notion.metric)} could be brought only to about "
        f"{written(notion.metric, reached, against=trial.budget)}. This model is the nearest; a "
        "looser budget may buy back accuracy."
    )
    return (Notice("budget_out_of_reach", message),)
