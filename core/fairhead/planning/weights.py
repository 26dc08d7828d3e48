"""Reads the `sample_weight` column."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fairhead.common.arrays import Floats, Mask
from fairhead.common.errors import InputError, Notice
from fairhead.common.population import UNKNOWN
from fairhead.common.sampling import effective_rows, relative
from fairhead.data.rows import Rows
from fairhead.data.values import show_some
from fairhead.planning.labels import Labels
from fairhead.spec import JudgedSpec

WIDEST_RATIO = 1e12
"""The largest ratio between two weights that float32 can hold once training squares them."""
UNEVEN_BELOW = 0.25
"""Weights count as uneven if the effective sample size is under this share of the rows."""


def weigh(spec: JudgedSpec, rows: Rows, labels: Labels, skipped: Mask) -> tuple[Labels, Floats]:
    """The labels with further warnings, and each row's weight: 1 if the spec names no column.

    A skipped row, or one of weight 0, loses its label. It then stays out of the split and of every
    count, so a cell never looks large enough on rows that tell nothing.
    """
    labels = replace(labels, codes=np.where(skipped, UNKNOWN, labels.codes))
    column = spec.sample_weight
    if column is None:
        return labels, (~skipped).astype(np.float64)
    labelled = labels.codes != UNKNOWN
    required = labelled if spec.label else ~skipped
    given = np.where(skipped, 0.0, rows.numbers(column, "sample_weight"))
    _check_values(column, np.where(required, given, 0.0))
    usable = (given >= 0) & (given <= np.finfo(np.float64).max / len(given))
    weights = np.where(usable, given, 0.0)
    codes = np.where(weights > 0, labels.codes, UNKNOWN)
    if lost := np.setdiff1d(labels.codes[labelled], codes).tolist():
        raise InputError(
            "class_without_weight",
            f"Every row with the label {show_some(labels.classes[i] for i in lost)} has a weight "
            f"of 0 in column {column!r}.",
            field="sample_weight",
            hint="Give some of those rows a weight, or remove them.",
        )
    warnings = [*labels.warnings, *_warnings(column, weights[required])]
    if not usable.all():
        message = (
            f"{np.count_nonzero(~usable):,} rows without a label have no usable weight in column "
            f"{column!r}, so selection rates and impact ratios leave them out. Give them a weight, "
            "or 0 if they are not to count."
        )
        warnings.append(Notice("missing_weights", message))
    return replace(labels, codes=codes, warnings=warnings), weights


def _check_values(column: str, weights: Floats) -> None:
    def refuse(bad: Mask, fault: str, hint: str) -> None:
        if len(rows := np.flatnonzero(bad)):
            where = "" if len(rows) == 1 else f"{len(rows):,} rows, first in "
            message = f"The weight column {column!r} is {fault} in {where}row {rows[0]}."
            raise InputError("bad_weight", message, field="sample_weight", hint=hint)

    hint = "Give these rows a finite weight of 0 or more. With 0 it counts for nothing."
    refuse(np.isnan(weights), "empty", hint)
    refuse(weights < 0, "negative", hint)
    refuse(np.isinf(weights), "infinite", hint)
    refuse(
        weights > np.finfo(np.float64).max / len(weights),
        "too large to add up",
        "Divide all weights by one number: only their ratios matter.",
    )
    refuse(
        (weights > 0) & (weights < weights.max() / WIDEST_RATIO),
        f"more than {WIDEST_RATIO:.0e} times smaller than its {weights.max():g} of row "
        f"{weights.argmax()}",
        "Set weights that small to 0, or cap the largest.",
    )


def _warnings(column: str, weights: Floats) -> Iterator[Notice]:
    if zeros := np.count_nonzero(weights == 0):
        yield Notice(
            "zero_weights",
            f"{zeros:,} of {len(weights):,} rows have a weight of 0 in column {column!r}. "
            "They get predictions, but are not trained on and enter no figure.",
        )
    weights = relative(weights[weights > 0])
    effective = float(effective_rows(weights.sum(), weights @ weights))
    if effective < UNEVEN_BELOW * len(weights):
        yield Notice(
            "uneven_weights",
            f"The weights in column {column!r} are so uneven that {len(weights):,} rows tell about "
            f"as much as {effective:,.0f} equal ones, and the heaviest alone has "
            f"{weights.max() / len(weights):.1%} of all weight. Expect wide intervals and a "
            "noisier model. If the largest weights are outliers, cap them.",
        )
