"""Reads a column of someone's decisions or scores as a model's outputs."""

from collections.abc import Sequence

import numpy as np

from fairhead.arrays import Floats, Mask
from fairhead.data.values import NUMBER, matches, recode, show_some
from fairhead.errors import InputError
from fairhead.planning.edges import edges_for
from fairhead.planning.label_values import label_key, place_among
from fairhead.planning.labels import Labels
from fairhead.planning.rows import Rows
from fairhead.population import UNKNOWN, LabelValue
from fairhead.spec import AuditSpec

_FIELD = "prediction_column"
_DISTANCES = (
    *("recourse_gap", "margin_gap", "robustness"),
    *("mean_distance", "recourse_distance"),
)


def read_outputs(spec: AuditSpec, column: str, rows: Rows, labels: Labels, judged: Mask) -> Floats:
    """Stand-ins for the `judged` rows' logits. They keep the decisions and the scores' order."""
    if spec.threshold is None:
        return _decisions(spec, column, rows, labels.classes, judged)
    if labels.positive is None or len(labels.classes) > 2:
        raise InputError(
            "threshold_needs_two_classes",
            f"A threshold decides between two classes, and the label has {len(labels.classes)}.",
            field="threshold",
            hint="Audit a column of the predicted label values.",
        )
    scores = rows.numbers(column, _FIELD)
    _require_filled(column, judged & np.isnan(scores))
    levels, ranks = np.unique(scores[judged], return_inverse=True)
    logits = np.zeros((len(ranks), 2))
    boundary = np.searchsorted(levels, edges_for(rows, column, [spec.threshold])[0]) - 0.5
    logits[:, labels.positive] = ranks - boundary
    return logits


def unmeasurable(spec: AuditSpec) -> dict[str, str]:
    """The figures that such a column cannot give, each with the reason."""
    if spec.prediction_column is None:
        return {}
    reasons = dict.fromkeys(_DISTANCES, "It takes a model's logits, and a column has none.")
    if spec.threshold is None:
        reasons["auc"] = "It takes scores, and the column holds decisions."
    return reasons


def _decisions(
    spec: AuditSpec, column: str, rows: Rows, classes: Sequence[LabelValue], judged: Mask
) -> Floats:
    found = rows.categories(column, _FIELD)
    _require_filled(column, judged & (found.codes == UNKNOWN))
    held = np.flatnonzero(found.counts(judged))
    respelled = {label_key(value): label_key(target) for value, target in spec.label_map.items()}
    keys = [respelled.get(key, key) for key in found.keys.take(held).to_pylist()]
    places = np.full(len(found.keys), UNKNOWN)
    places[held] = place_among(keys, classes)
    if len(strange := held[places[held] == UNKNOWN]):
        are_scores = matches(found.keys.take(strange), NUMBER).all() and len(classes) == 2
        raise InputError(
            "threshold_required" if are_scores else "unknown_prediction",
            f"Column {column!r} holds {show_some(found.names.take(strange).to_pylist(), most=4)}, "
            f"but the label's values are {show_some(classes)}.",
            field="threshold" if are_scores else _FIELD,
            hint="Scores are not decisions. Set `threshold` to the score from which up a row is "
            "treated as positive."
            if are_scores
            else "Write the decisions as label values, or respell them with `label_map`.",
        )
    logits: Floats = np.eye(len(classes))[recode(found.codes[judged], places)]
    return logits


def _require_filled(column: str, empty: Mask) -> None:
    if empty.any():
        raise InputError(
            "missing_prediction",
            f"Column {column!r} is empty in {empty.sum():,} labelled rows, first in row "
            f"{empty.argmax()}.",
            field=_FIELD,
            hint="Write down what was decided for them, or remove them. Who gets no decision can "
            "itself be unfair.",
        )
