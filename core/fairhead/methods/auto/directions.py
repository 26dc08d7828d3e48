"""Step 1 of `auto` for a network: changes to the baseline's head, each fitted without each fold."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fairhead.common.arrays import Floats, Ints
from fairhead.common.population import Part
from fairhead.heads.lbfgs import minimise
from fairhead.heads.linear import Head
from fairhead.heads.logistic import (
    Design,
    chances_of,
    close_enough,
    fit_logistic,
    ridge,
    with_first_class,
)
from fairhead.methods.auto.blend import Mixture, affordable
from fairhead.methods.auto.evidence import Evidence
from fairhead.methods.auto.group_guesses import group_directions, guess_groups
from fairhead.methods.auto.noise import Belief
from fairhead.methods.auto.soft_rates import SoftRates
from fairhead.methods.context import Classifier, Trial

_PRICE = 60.0
"""Of a rate's squared deviation from the other groups', in units of the objective."""
_NOISE_ALLOWANCE = 20.0
"""Lowers the price for a rate with a large variance, since fitting its noise costs accuracy."""
_SOFTNESS = 0.2
_STEEPNESS = 0.7
_RIDGE = 0.2
"""An L2 strength is for the cross-entropy. The smoothed objective curves this much as steeply."""
_ITERATIONS = 20
_MOST_LOGITS = 1_500_000
"""If all strengths together would need more, as with many classes, only the middle one is used."""


@dataclass
class Directions(Mixture):
    """Everything is linear in the features, so a blend folds into one head."""

    changes: Floats
    """[direction, class - 1, coordinate], averaged over the folds."""
    shared_changes: Floats
    """[score, coordinate]"""

    @property
    def unseen_rows(self) -> Ints:
        context, evidence = self.evidence.context, self.evidence
        is_fresh = not context.saw_train_rows and evidence.is_train.any()
        is_fresh &= evidence.trust.min() > 0.5
        return context.population.rows_in(Part.VALIDATION, *[Part.TRAIN] * bool(is_fresh))

    def classifier(self, blend: Floats) -> Classifier:
        context, (along, shared) = self.evidence.context, self.parts(blend)
        change = np.tensordot(along, self.changes, 1) + shared @ self.shared_changes
        added, head = context.logistic_fit.basis.head(change), context.baseline.head
        return Classifier(Head(head.weight + added.weight, head.bias + added.bias))

    def logits(self, blend: Floats, rows: Ints) -> Floats:
        return self.evidence.context.logits(self.classifier(blend), rows)


def find_directions(
    evidence: Evidence, trial: Trial, strengths: Sequence[float], *, infer_group: bool
) -> Directions:
    context = evidence.context
    design = Design(context.logistic_fit.basis, context.features_of(evidence.rows), in_place=True)
    fit = partial(_fit, evidence, design, trial, strengths, infer_group=infer_group)
    settings = trial.notion.name, list(strengths), infer_group, trial.seed
    found = context.cached("directions", fit, *evidence.identity, *settings)
    plain, changes, shared = found["plain"], found["changes"], found["shared"]
    evidence = replace(evidence, trust=found["trust"], guesses=found.get("guesses"))
    kept = evidence.is_trusted
    scores = (_held_out(design, evidence, each) for each in (plain, changes, shared))
    base, directions, by_row = (np.compress(kept, each, axis=-1) for each in scores)
    return Directions(
        evidence.only(kept), base, directions, by_row, changes.mean(axis=0), shared.mean(axis=0)
    )


def _held_out(design: Design, evidence: Evidence, heads: Floats) -> Floats:
    """[fold, ..., coordinate] to [..., row]: each row's scores from the heads of its fold."""
    scores = design.logits(heads)
    own: Floats = scores[0].copy()
    for fold in range(1, len(heads)):
        np.copyto(own, scores[fold], where=evidence.folds == fold)
    return own


def _fit(
    evidence: Evidence,
    design: Design,
    trial: Trial,
    strengths: Sequence[float],
    *,
    infer_group: bool,
) -> dict[str, Floats]:
    """Heads by fold: the baseline's, changes that close its gap, and scores for any class."""
    context, folds = evidence.context, evidence.fold_count
    baseline = context.logistic_fit
    weights = evidence.outside_each_fold * evidence.loss_weights(context.objective_shares)
    start, l2 = np.stack([baseline.differences] * folds), np.full(folds, baseline.l2)
    plain = fit_logistic(
        design, evidence.labels, weights, l2, start, 2 * close_enough(start[0], len(evidence.rows))
    )
    trial.progress(0.2)

    sharpened = with_first_class(chances_of(2 * _held_out(design, evidence, plain))[0])
    sharpened[0] = 1 - sharpened.sum(axis=0)
    correctness = sharpened[evidence.labels, np.arange(len(evidence.rows))]
    evidence = evidence.doubting_memorised_rows(correctness)
    moved = context.baseline.head.bias - baseline.baseline.head.bias
    plain[..., -1] += moved[1:] - moved[0]
    base = _held_out(design, evidence, plain)

    found = {"plain": plain, "trust": evidence.trust}
    found["shared"] = np.broadcast_to(
        np.eye(1, plain.shape[2], plain.shape[2] - 1), plain[:, :1].shape
    )
    if infer_group:
        groups = group_directions(evidence, design)
        found["shared"] = np.concatenate([found["shared"], groups], axis=1)
        if (guesses := guess_groups(evidence, design)) is not None:
            found["guesses"], evidence = guesses, replace(evidence, guesses=guesses)
    if len(strengths) * folds * base.size > _MOST_LOGITS:
        strengths = [sorted(strengths)[len(strengths) // 2]]
    return found | {"changes": _closing_changes(evidence, design, trial, plain, base, strengths)}


def _closing_changes(
    evidence: Evidence,
    design: Design,
    trial: Trial,
    plain: Floats,
    base: Floats,
    strengths: Sequence[float],
) -> Floats:
    """[fold, strength, class - 1, coordinate]"""
    count, l2 = len(strengths), _RIDGE * np.tile(strengths, evidence.fold_count)
    rates = SoftRates(evidence, trial.notion, base)
    belief = Belief(rates, rates.read(base[None], _SOFTNESS), trial.seed)
    rates = rates.within(evidence.outside_each_fold.repeat(count, axis=0))
    prices = rates.gains.range * belief.compared / (1 / _PRICE + _NOISE_ALLOWANCE * belief.variance)
    start = plain.repeat(count, axis=0)
    iterations = affordable(_ITERATIONS, len(start) * base.size + start.size * base.shape[1] // 100)
    done = iter(np.linspace(0.2, 1, iterations + 1))

    def loss(changes: Floats) -> tuple[Floats, Floats]:
        trial.progress(float(next(done)))
        reading = rates.read(design.logits(start + changes), _SOFTNESS)
        deviations, pull = belief.pull(reading.values, prices)
        penalty, slopes = ridge(changes, l2)
        values = reading.loss + (deviations * pull).sum(axis=(1, 2)) + penalty
        return values, design.gradient(reading.to_logits(1, 2 * pull)) + slopes

    scale = design.basis.scale(l2, 1 + len(base), _STEEPNESS)
    changes = minimise(loss, np.zeros_like(start), scale, iterations, 1e-3)
    return changes.reshape(evidence.fold_count, count, *changes.shape[1:])
