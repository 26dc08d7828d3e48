"""Runs `auto`: finds ways to move the baseline, blends them, chooses a blend and says why."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fairhead.common.arrays import Floats
from fairhead.common.errors import Notice
from fairhead.common.population import Part
from fairhead.heads.logistic import torch_threads_only, with_first_class
from fairhead.methods.auto.blend import Blender, Mixture
from fairhead.methods.auto.choice import Choice
from fairhead.methods.auto.directions import find_directions
from fairhead.methods.auto.evidence import Evidence
from fairhead.methods.context import Fitted, Trial
from fairhead.metrics.thresholds import shift_to_point
from fairhead.metrics.wording import name_of, written, written_limit

_NEAR_BASELINE = 0.01
"""The share of decisions that may differ in a model that is called nearly the baseline."""


@torch_threads_only()
def choose(
    trial: Trial, strengths: Sequence[float], fold_count: int, *, infer_group: bool
) -> Choice:
    evidence = Evidence.gather(trial.context, fold_count, trial.seed)
    first_step = replace(trial, progress=trial.progress.split(3, 1)[0])
    mixture: Mixture
    if trial.context.margin_count:
        # Loading LightGBM would take longer than a network's whole fit.
        from fairhead.methods.auto.added_trees import grow_trees

        mixture = grow_trees(evidence, first_step)
    else:
        mixture = find_directions(evidence, first_step, strengths, infer_group=infer_group)
    first_step.progress(1.0)
    return Choice(Blender(mixture, trial))


def finish(choice: Choice, trial: Trial) -> Fitted:
    population, mixture = trial.context.population, choice.mixture
    blend = choice.blend_at(choice.points.place[choice.best])
    classifier, rows = mixture.classifier(blend), mixture.unseen_rows
    logits = mixture.logits(blend, rows)
    shift: Floats = np.zeros(len(population.classes))
    if population.selection_rate is not None and blend.any():
        shift = shift_to_point(population, rows, logits)
    # The rows of the evidence have out-of-fold scores. The others were not fitted on.
    _, places, among = np.intersect1d(rows, mixture.evidence.rows, True, return_indices=True)
    held_out = mixture.as_shipped(mixture.held_out(blend[None])[0])
    logits[places] = logits[places, :1] + with_first_class(held_out).T[among]
    trial.progress(1.0)
    return Fitted(
        classifier.shifted(shift),
        population.rows_in(Part.TRAIN, Part.VALIDATION),
        choice.settings(choice.best),
        _frontier(choice, trial),
        (rows, logits + shift),
        tuple(_warnings(choice, trial)),
        _aim(choice, trial),
    )


def _frontier(choice: Choice, trial: Trial) -> list[dict[str, Any]]:
    """The very figures that the choice was made on, fairest first."""
    points = choice.points
    return [
        {
            trial.context.objective: float(points.objective[index]),
            trial.notion.metric: _metric(choice, trial, index),
            "settings": choice.settings(index),
            "chosen": index == choice.best,
        }
        for index in np.argsort(points.unfairness).tolist()
        if points.unbeaten[index] or index == choice.best
    ]


def _metric(choice: Choice, trial: Trial, index: int) -> float:
    return max(0.0, float(-trial.notion.sign * choice.points.unfairness[index]))


def _aim(choice: Choice, trial: Trial) -> dict[str, Any] | None:
    if trial.budget is None:
        return None
    points, best = choice.points, choice.best
    return {
        "name": trial.aim,
        "expected": _metric(choice, trial, best),
        "chance_of_met": float(points.chance[best]),
        "margin": float(points.unfairness[choice.without_margin] - points.unfairness[best]),
        "margin_cost": float(points.objective[choice.without_margin] - points.objective[best]),
    }


def _warnings(choice: Choice, trial: Trial) -> Iterator[Notice]:
    points, best, metric = choice.points, choice.best, trial.notion.metric
    name = name_of(metric)
    keeps = choice.limit is not None and points.unfairness[best] <= choice.limit
    if choice.is_given:
        message = "The spec named this point of the frontier, so `auto` did not choose it."
        if trial.budget is not None and not keeps:
            reached = written(metric, _metric(choice, trial, best), against=trial.budget)
            message += f" Its {name} is expected to be about {reached}, which misses the budget."
        yield Notice("point_given", message)
        return
    if points.changed[best] < _NEAR_BASELINE:
        if keeps:
            reason = "That is enough for the budget to be expected to hold."
        elif choice.shows_excess:
            reason = f"No change was found that improves the {name} by enough to be worth its cost."
        else:
            claim = "is more than luck" if choice.limit is None else "misses the budget"
            reason = (
                f"The train and validation rows cannot show that the baseline's {name} {claim}, "
                "so a larger change might only cost accuracy."
            )
        what = "the baseline, unchanged"
        if points.place[best]:
            what = "nearly the baseline: about 99% or more of their decisions are the same"
        yield Notice("baseline_kept", f"The model is {what}. {reason}")
    if trial.budget is not None and not keeps:
        reached = written(metric, _metric(choice, trial, best), against=trial.budget)
        advice = "Going further would cost more accuracy than it gains in fairness."
        if not choice.shows_excess:
            advice = "The rows are too few to show that going further would help."
        yield Notice(
            "budget_out_of_reach",
            f"The budget of {written_limit(metric, trial.budget)} is out of reach. With these "
            f"features and this many rows, the model's {name} is expected to be about {reached}. "
            f"{advice}",
        )
