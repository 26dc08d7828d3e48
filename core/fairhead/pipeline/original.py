"""For a job that starts from a stored model: that model's logits, and its last layer's layout."""

from dataclasses import replace

import numpy as np
import torch

from fairhead.backbones.vision.state_dicts import DTYPES
from fairhead.bundle.manifest import Origin
from fairhead.common.arrays import Floats, Ints
from fairhead.common.errors import Notice
from fairhead.data.classes import class_places
from fairhead.heads.linear import Head, from_outputs, to_outputs
from fairhead.methods.context import Classifier, FitContext, Fitted
from fairhead.pipeline.prepare import Prepared

_MOST_ROWS = 20_000
_NOTABLE_SHARE = 0.005


def original_logits(prepared: Prepared, context: FitContext, rows: Ints) -> Floats | None:
    """Of the stored model as it came, in the order of the job's classes."""
    original = prepared.original
    places = original and class_places(context.population.classes, original.classes)
    if not (original and places):
        return None
    is_shared = original.backbone is context.backbone
    backbone = None if is_shared else original.backbone.to(context.runtime.device)
    return context.logits(Classifier(original.head, backbone), rows)[:, places]


def inherited_origin(prepared: Prepared) -> Origin | None:
    """The stored network's layout, with each output tied to this job's classes."""
    stored, classes = prepared.stored, prepared.plan.population.classes
    if stored is None or (origin := stored.manifest.origin) is None:
        return None
    places = class_places(stored.classes, classes)
    outputs = [places[index] for index in origin.outputs] if places else list(range(len(classes)))
    return origin.model_copy(update={"outputs": outputs})


def fit_into(origin: Origin, fitted: Fitted, context: FitContext) -> Fitted:
    """Makes the head one that the team's last layer can hold, so the report judges what ships."""
    classifier, layer = fitted.classifier, to_outputs(fitted.classifier.head, origin.outputs)
    dtypes = [
        DTYPES[origin.dtypes.get(f"{origin.last_layer}.{name}", "float32")]
        for name in ("weight", "bias")
    ]
    if origin.has_bias and dtypes == [torch.float32] * 2:
        head = from_outputs(layer, origin.outputs)
        return replace(fitted, classifier=replace(classifier, head=head))

    features = _features(context, classifier, fitted.rows[:: 1 + len(fitted.rows) // _MOST_ROWS])
    if not origin.has_bias:
        layer = _without_bias(layer, features)
    weight, bias = map(_rounded, (layer.weight, layer.bias), dtypes)
    head = from_outputs(Head(weight, bias), origin.outputs)
    before, after = (each.logits(features).argmax(axis=1) for each in (classifier.head, head))
    warnings = fitted.warnings
    if (share := np.mean(before != after)) > _NOTABLE_SHARE:
        cause = "has no bias" if not origin.has_bias else "holds 16-bit numbers"
        message = (
            f"The network's last layer {cause}. Fitting the head into it changed {share:.1%} of "
            "the decisions, which the figures include, but not the frontier. Upload the network "
            "with a float32 last layer that has a bias, even one of zeros."
        )
        warnings += (Notice("head_approximated", message),)
    return replace(fitted, classifier=replace(classifier, head=head), warnings=warnings)


def _features(context: FitContext, classifier: Classifier, rows: Ints) -> Floats:
    if classifier.backbone is None:
        return np.asarray(context.features[rows])
    batches = context.trainer.inputs.batches(rows)
    return np.concatenate([context.trainer.embed(classifier.backbone, batch) for batch in batches])


def _without_bias(layer: Head, features: Floats) -> Head:
    """Moves the bias onto the blend of features that is nearest to 1 in every row."""
    features = features.astype(np.float64)
    gram = features.T @ features
    gram[np.diag_indices_from(gram)] += 1e-4 * gram.diagonal().mean() + 1e-12
    constant = np.linalg.solve(gram, features.sum(axis=0))
    return Head(layer.weight + np.outer(layer.bias, constant), np.zeros_like(layer.bias))


def _rounded(values: Floats, dtype: torch.dtype) -> Floats:
    largest = torch.finfo(dtype).max
    rounded: Floats = torch.tensor(values).clip(-largest, largest).to(dtype).float().numpy()
    return rounded
