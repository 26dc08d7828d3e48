"""The `fair_n` section of a report: the poster's indices, checked in input space."""

import math

import numpy as np
import torch

from fairhead.backbones.network import NetworkBackbone
from fairhead.common.population import Part
from fairhead.methods.context import Classifier, FitContext
from fairhead.methods.fair_n.input_space import boundary_distances, survives_attack
from fairhead.metrics.figures import GroupFigure, Json, figure, group_figure
from fairhead.metrics.intervals.measure import Undefined
from fairhead.metrics.intervals.table import means, shares
from fairhead.metrics.sample import Sample
from fairhead.metrics.wording import key_of
from fairhead.training.network import Network

ATTACK_SIZE = 0.1
"""In standard deviations of each numeric input."""

_NO_NUMBERS = Undefined("The model has no numeric input that may move.")
_NO_BOUNDARY = Undefined("No change of the numeric inputs was found that flips a prediction.")


def robustness_section(context: FitContext, model: Classifier, test: Json) -> Json:
    section: Json = {"attack_size": ATTACK_SIZE}
    for side, classifier in (("baseline", Classifier(context.baseline.head)), ("model", model)):
        metrics = test[side]["metrics"]
        section[side] = {
            "i_fair": _fairness_index(metrics["margin_gap"]),
            "i_robust": metrics["robustness"],
            **_in_input_space(context, classifier),
        }
    return section


def _fairness_index(gap: Json) -> Json:
    if gap["value"] is None:
        return gap
    value, low, high = (math.exp(-gap[end]) for end in ("value", "high", "low"))
    return {"value": value, "low": low, "high": high}


def _in_input_space(context: FitContext, classifier: Classifier) -> Json:
    if context.movable_inputs is None or not context.movable_inputs.any():
        return {"attacked_accuracy": figure(_NO_NUMBERS), "groups": []}
    population, runtime = context.population, context.runtime.exact
    backbone = NetworkBackbone.of(context.backbone_of(classifier))
    with runtime.seeded(0):
        network = Network(backbone, len(population.classes), runtime, classifier.head).eval()
    movable = runtime.tensor(context.movable_inputs)
    rows, found, survived = population.rows_in(Part.TEST), [], []
    for batch in context.trainer.inputs.batches(rows):
        inputs = runtime.tensor(context.trainer.inputs.read(batch))
        with runtime.numerics():
            found.append(boundary_distances(network, inputs, movable))
            survived.append(
                survives_attack(network, inputs, context.labels_of(batch), movable, ATTACK_SIZE)
            )
    distances = torch.cat(found).double().numpy(force=True)
    reached, distances = ~np.isnan(distances), np.nan_to_num(distances)

    grouping, overall = population.grouping, Sample.of(population, rows)
    sample = overall.by(grouping, rows)
    everyone = shares(overall.links, torch.cat(survived).numpy(force=True))
    groups, places = sample.groups, sample.places
    members = {"distance": reached}
    if population.favourable is not None:
        refused = context.logits(classifier, rows).argmax(axis=1) != population.favourable
        members["unfavourable_distance"] = reached & refused
    intervals = {
        name: GroupFigure(
            means(sample.links, distances[places], mask[places]), _NO_BOUNDARY, np.inf
        ).intervals()
        for name, mask in members.items()
    }
    return {
        "attacked_accuracy": group_figure(GroupFigure(everyone, _NO_NUMBERS).intervals(), 0),
        "groups": [
            {
                "key": key_of(grouping, group),
                "rows": int((groups == group).sum()),
                "unreached_rows": int((~reached[places] & (groups == group)).sum()),
                **{name: group_figure(each, group) for name, each in intervals.items()},
            }
            for group in range(len(grouping.keys))
        ],
    }
