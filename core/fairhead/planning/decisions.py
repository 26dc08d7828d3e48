"""Reads a column of someone's decisions or scores as a model's outputs."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import get_args

import numpy as np
import pyarrow as pa

from fairhead.common.arrays import Floats, Mask
from fairhead.common.errors import InputError, Notice
from fairhead.common.population import UNKNOWN, LabelValue
from fairhead.data.classes import label_key, place_among
from fairhead.data.profile import MAX_NUMERIC_CODES
from fairhead.data.rows import Rows, edges_for
from fairhead.data.spellings import natural_order
from fairhead.data.values import INTEGER, NUMBER, Categories, matches, recode, show_some
from fairhead.metrics.evaluation import NEED_NO_LABEL
from fairhead.planning.labels import Labels, missing_markers, typed_value, without_labels
from fairhead.spec import AuditSpec, MetricName

_FIELD = "prediction_column"
_DISTANCES = (
    *("recourse_gap", "margin_gap", "robustness"),
    *("mean_distance", "recourse_distance"),
)
_NEED_LABELS = (
    *(name for name in get_args(MetricName) if name not in NEED_NO_LABEL),
    *("true_positive_rate", "false_positive_rate", "recall"),
)
_SET_THRESHOLD = (
    "Scores are not decisions. Set `threshold` to the score from which up a row is treated as "
    "positive."
)


@dataclass(frozen=True)
class Decisions:
    decided: Mask
    """The rows that count and have a decision. The other arrays hold only these."""
    logits: Floats
    """Stand-ins, which keep the decisions and the order of the scores."""
    scores: Floats | None
    warnings: list[Notice]


def read_decisions(
    spec: AuditSpec, column: str, rows: Rows, labels: Labels, counted: Mask
) -> Decisions:
    if spec.threshold is not None and (labels.positive is None or len(labels.classes) > 2):
        raise InputError(
            "threshold_needs_two_classes",
            f"A threshold decides between two classes, and the label has {len(labels.classes)}.",
            field="threshold",
            hint="Audit a column of the predicted label values.",
        )
    if spec.threshold is None:
        found = rows.categories(column, _FIELD)
        gaps = missing_markers(keys := _respelled(spec, found), kept=labels.classes)
        empty = recode(found.codes, np.array([UNKNOWN if k in gaps else 0 for k in keys])) < 0
        decided, warnings = _decided(spec, labels, counted, empty)
        return Decisions(decided, _one_hot(spec, found, labels.classes, decided), None, warnings)
    scores = rows.numbers(column, _FIELD)
    decided, warnings = _decided(spec, labels, counted, np.isnan(scores))
    levels, ranks = np.unique(scores[decided], return_inverse=True)
    logits = np.zeros((len(ranks), 2))
    boundary = np.searchsorted(levels, edges_for(rows, column, [spec.threshold])[0]) - 0.5
    logits[:, labels.positive] = ranks - boundary
    return Decisions(decided, logits, scores[decided], warnings)


def decision_classes(spec: AuditSpec, rows: Rows) -> Labels:
    """For an audit without a label, the classes are the decisions that its column can hold."""
    column = str(spec.prediction_column)
    named = [value for value in (spec.positive, spec.favourable) if value is not None]
    if spec.threshold is not None:
        return without_labels(spec, rows, _pair_with(named))
    found = rows.categories(column, _FIELD)
    keys = _respelled(spec, found)
    gaps = missing_markers(keys, kept=named)
    names = dict(zip(keys, found.names.to_pylist(), strict=True))
    keys = [key for key in names if key not in gaps]
    are_numbers = bool(matches(pa.array(keys, pa.string()), NUMBER).all())
    are_scores = are_numbers and len(keys) > 2 and not all(re.fullmatch(INTEGER, k) for k in keys)
    if are_scores or len(keys) > (MAX_NUMERIC_CODES if are_numbers else rows.limits.max_classes):
        message = f"Column {column!r} has {len(keys):,} different values."
        raise InputError("threshold_required", message, field="threshold", hint=_SET_THRESHOLD)
    kind = "number" if are_numbers else "boolean"
    classes = [
        typed_value(keys[i], keys[i] if spec.label_map else names[keys[i]], kind)
        for i in natural_order(keys)
    ]
    return without_labels(spec, rows, classes if len(classes) > 1 else _pair_with(classes + named))


def unmeasurable(spec: AuditSpec) -> dict[str, str]:
    """The figures that the audit cannot give, each with the reason."""
    reasons: dict[str, str] = {}
    if spec.label is None:
        reasons |= dict.fromkeys(_NEED_LABELS, "It takes labels, and the audit has none.")
        reasons |= dict.fromkeys(_DISTANCES, "An audit without a label gives only selection rates.")
    if spec.prediction_column is not None:
        reasons |= dict.fromkeys(_DISTANCES, "It takes a model's logits, and a column has none.")
        if spec.threshold is None:
            reasons.setdefault("auc", "It takes scores, and the column holds decisions.")
    return reasons


def _pair_with(values: Sequence[LabelValue]) -> Sequence[LabelValue]:
    """Infers the two classes from one known value, for an audit that has no label."""
    if not values:
        return (False, True)
    key = label_key(values[0])
    pairs: tuple[Sequence[LabelValue], ...] = ((False, True), (0, 1), ("no", "yes"))
    for pair in pairs:
        if key.lower() in map(label_key, pair):
            return pair
    other = next((value for value in values if label_key(value) != key), f"not {values[0]}")
    return (other, values[0])


def _respelled(spec: AuditSpec, found: Categories) -> list[str]:
    targets = {label_key(value): label_key(target) for value, target in spec.label_map.items()}
    return [targets.get(key, key) for key in found.keys.to_pylist()]


def _one_hot(
    spec: AuditSpec, found: Categories, classes: Sequence[LabelValue], decided: Mask
) -> Floats:
    held, keys = np.flatnonzero(found.counts(decided)), _respelled(spec, found)
    places = np.full(len(found.keys), UNKNOWN)
    places[held] = place_among([keys[index] for index in held], classes)
    if len(strange := held[places[held] == UNKNOWN]):
        are_scores = matches(found.keys.take(strange), NUMBER).all() and len(classes) == 2
        raise InputError(
            "threshold_required" if are_scores else "unknown_prediction",
            f"Column {spec.prediction_column!r} holds "
            f"{show_some(found.names.take(strange).to_pylist(), most=4)}, but the label's values "
            f"are {show_some(classes)}.",
            field="threshold" if are_scores else _FIELD,
            hint=_SET_THRESHOLD
            if are_scores
            else "Write the decisions as label values, or respell them with `label_map`.",
        )
    logits: Floats = np.eye(len(classes))[recode(found.codes[decided], places)]
    return logits


def _decided(
    spec: AuditSpec, labels: Labels, counted: Mask, empty: Mask
) -> tuple[Mask, list[Notice]]:
    """The rows that have a decision. Only an unlabelled row of a labelled audit may lack one."""
    column, undecided = spec.prediction_column, counted & empty
    if (needed := undecided & (labels.codes != UNKNOWN) if spec.label else undecided).any():
        raise InputError(
            "missing_prediction",
            f"Column {column!r} is empty in {needed.sum():,} {'labelled ' if spec.label else ''}"
            f"rows, first in row {needed.argmax()}.",
            field=_FIELD,
            hint="Write down what was decided for them, or remove them. Who gets no decision can "
            "itself be unfair.",
        )
    message = (
        f"{undecided.sum():,} rows have neither a label nor a value in column {column!r}, so they "
        "enter no figure. If they were turned down, write that in the column."
    )
    return counted & ~empty, [Notice("undecided_rows", message)] if undecided.any() else []
