"""`auto` from end to end: fit the families, blend them for several aims, and choose one blend."""

from collections.abc import Sequence
from dataclasses import asdict

import numpy as np
import torch
from torch import Tensor

from fairhead.arrays import Mask
from fairhead.auto.blend import Aim, Blender
from fairhead.auto.evidence import Evidence
from fairhead.auto.families import Families, fit_families
from fairhead.auto.goals import attainable, draw_noise, excesses, expected_unfairness
from fairhead.auto.soft_rates import Reading
from fairhead.frontier import score_candidates
from fairhead.heads.linear import Head
from fairhead.heads.logistic import Basis, logits_of
from fairhead.notices import Notice
from fairhead.workbench import Classifier, Fitted, Trial

TRADE_OFFS = [Aim(fairness_weight=weight) for weight in (0.0, 0.2, 0.4, 0.7, 1.0, 2.0)]
WITHIN_BUDGET = [Aim(budget_weight=weight) for weight in (30.0, 300.0)]
_LEAST_TRUST = 0.02
_TOLERATED_EXCESS = 0.003
"""A squared penalty always leaves a little."""


def fit_auto(trial: Trial, strengths: Sequence[float], fold_count: int) -> Fitted:
    fitting, blending, scoring = trial.meter.split(4, 1, 2 * trial.needs_held_out)
    evidence = Evidence.gather(trial.bench, fold_count, trial.seed)
    families = fit_families(evidence, trial.notion, strengths, fitting)
    evidence = families.evidence
    basis = Basis.fit(families.held_out)
    coordinates = basis.coordinates(families.held_out)
    # The coordinates are uncorrelated, so least squares is a projection on each.
    start = families.fair_logits.T @ coordinates / coordinates.square().sum(0)
    groups = [TRADE_OFFS] if trial.budget is None else [TRADE_OFFS, WITHIN_BUDGET]
    aims = [aim for group in groups for aim in group]
    settings = [asdict(aim) for aim in aims]

    def rows_of(mask: Mask) -> Tensor:
        return coordinates[trial.bench.runtime.tensor(mask)]

    def blend_on(mask: Mask) -> tuple[Blender, Tensor]:
        mask = mask & (evidence.trust > _LEAST_TRUST)
        blender = Blender(
            evidence.only(mask), rows_of(mask), trial.notion, trial.budget, trial.seed
        )
        return blender, torch.cat([blender.fit(basis, start, group) for group in groups])

    blender, blends = blend_on(np.ones(len(evidence.rows), dtype=bool))
    unseen = _unseen_by_backbone(evidence)
    rows = evidence.rows[unseen]
    logits = logits_of(blends, rows_of(unseen)).mT.numpy(force=True)
    reading = blender.read(blends)
    best = _best(reading, score_candidates(trial, settings, logits, rows).constant, trial)
    classifier = Classifier(_as_one_layer(blends[best], basis, families))
    warnings = _out_of_reach(reading, best, trial)
    blending(1.0)
    if not trial.needs_held_out:
        return Fitted(classifier, evidence.rows, settings[best], warnings=warnings)

    # The blends have seen every held-out score, so an honest frontier holds rows out once more.
    for fold in range(fold_count):
        inside = evidence.folds == fold
        _, others = blend_on(~inside)
        logits[:, inside[unseen]] = logits_of(others, rows_of(inside & unseen)).mT.numpy(force=True)
        scoring((fold + 1) / fold_count)
    frontier = score_candidates(trial, settings, logits, rows).frontier(best)
    return Fitted(
        classifier, evidence.rows, settings[best], frontier, (rows, logits[best]), warnings
    )


def _unseen_by_backbone(evidence: Evidence) -> Mask:
    untrained = evidence.bench.backbone is evidence.bench.initial and evidence.trust.min() > 0.5
    return ~evidence.is_train | untrained


def _best(reading: Reading, constant: Mask, trial: Trial) -> int:
    """The highest expected AF or, with a budget, the best objective among the nearest to it."""
    if trial.budget is None:
        noise = draw_noise(reading, trial.seed)
        merit = reading.objective - expected_unfairness(reading, trial.notion, noise)
        excess = torch.zeros_like(merit)
    else:
        merit = reading.objective
        excess = excesses(reading, trial.notion, trial.budget).norm(dim=1)
    beyond = (excess - _TOLERATED_EXCESS).relu()
    return int(np.lexsort((merit.numpy(force=True), -beyond.numpy(force=True), ~constant))[-1])


def _as_one_layer(blend: Tensor, basis: Basis, families: Families) -> Head:
    on_scores = basis.unfold(blend)
    on_coordinates = on_scores[:, :-1] @ families.directions.double()
    on_coordinates[:, -1] += on_scores[:, -1]
    return families.basis.head(on_coordinates)


def _out_of_reach(reading: Reading, best: int, trial: Trial) -> tuple[Notice, ...]:
    notion, reached = trial.notion, float(attainable(reading, trial.notion)[best])
    if trial.budget is None or notion.sign * (reached - trial.budget) >= 0:
        return ()
    message = (
        f"The budget of {trial.budget:g} is out of reach. With these features and this many rows, "
        f"no head could be brought to a {notion.metric} better than about {reached:.3f}. This "
        "model is the nearest; a looser budget may buy back accuracy."
    )
    return (Notice("budget_out_of_reach", message),)
