"""What a model says about some rows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from fairhead.backbones.base import Backbone
from fairhead.bundle.manifest import Manifest
from fairhead.bundle.reasons import Explainer
from fairhead.common.arrays import Floats
from fairhead.common.errors import Notice
from fairhead.common.population import LabelValue
from fairhead.common.progress import ProgressReporter
from fairhead.heads.linear import Head
from fairhead.metrics.calibration import Calibration


@dataclass(frozen=True)
class Predictions:
    """What `Model.predict` returns. Each array has one entry for each row."""

    prediction: NDArray[Any]
    """The label value with the largest output."""
    score: Floats
    """The softmax of the positive class or, with more than two, of the predicted one."""
    class_scores: Floats
    """[row, class], in the order of the model's `classes`."""
    probability: Floats | None
    """With two classes: the calibrated chance that the label is positive."""
    warnings: tuple[Notice, ...] = ()
    """About inputs that the model has not met in training, each with a `code` and a `message`."""
    reasons: NDArray[np.object_] | None = None
    """If asked for, [row, reason]: the columns that push the row toward the unfavourable outcome,
    strongest first. Where there are fewer, the rest are None."""
    contributions: Floats | None = None
    """[row, reason]: how far each of the `reasons` pushes, in log odds, or NaN."""

    def columns(self, classes: Sequence[LabelValue]) -> dict[str, NDArray[Any]]:
        """Names the outputs as the predictions CSV does.

        Args:
            classes: The model's classes.

        Returns:
            Each output's values by the name of its column.
        """
        outputs = {"prediction": self.prediction, "score": self.score}
        if self.probability is not None:
            outputs["probability"] = self.probability
        if len(classes) > 2:
            for value, scores in zip(classes, self.class_scores.T, strict=True):
                outputs[f"score_{value}"] = scores
        return outputs

    @classmethod
    def of_model(cls, logits: Floats, manifest: Manifest) -> "Predictions":
        calibration = Calibration.from_json(manifest.calibration) if manifest.calibration else None
        return cls.from_logits(logits, manifest.classes, manifest.positive, calibration)

    @classmethod
    def from_logits(
        cls,
        logits: Floats,
        classes: Sequence[LabelValue],
        positive: int | None,
        calibration: Calibration | None,
    ) -> "Predictions":
        scores = softmax(logits, axis=1) if len(logits) else logits
        prediction = np.array(classes)[logits.argmax(axis=1)]
        if positive is None or len(classes) > 2:
            return cls(prediction, scores.max(axis=1), scores, None)
        probability = calibration.apply(log_odds(logits, positive)) if calibration else None
        return cls(prediction, scores[:, positive], scores, probability)


def predict_batches(
    manifest: Manifest,
    backbone: Backbone,
    head: Head,
    batches: Iterable[tuple[Any, ProgressReporter]],
    explainer: Explainer | None,
) -> tuple[Floats, Predictions]:
    """The logits of all the batches' rows, and what they mean."""
    pieces: list[Floats] = [np.empty((0, len(manifest.classes)))]
    explained = []
    for batch, progress in batches:
        pieces.append(head.logits(backbone.embed(batch)))
        if explainer:
            explained.append(explainer.explain(backbone, head, batch, pieces[-1], progress))
        progress(1.0)
    logits = np.concatenate(pieces)
    predictions = Predictions.of_model(logits, manifest)
    if explainer:
        names, pushes = map(np.concatenate, zip(explainer.blank(0), *explained, strict=True))
        predictions = replace(predictions, reasons=names, contributions=pushes)
    return logits, predictions


def log_odds(logits: Floats, positive: int) -> Floats:
    return logits[:, positive] - logits[:, 1 - positive]
