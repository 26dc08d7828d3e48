"""Names the columns that push each row toward the unfavourable outcome. Loads without torch."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from fairhead.backbones.base import Backbone
from fairhead.bundle.manifest import Manifest
from fairhead.common.arrays import Floats, Ints
from fairhead.common.errors import InputError, Notice
from fairhead.common.population import UNKNOWN, LabelValue
from fairhead.common.progress import ProgressReporter
from fairhead.data.classes import label_key, place_among
from fairhead.data.values import show, show_some
from fairhead.heads.linear import Head
from fairhead.modalities.base import Preprocessor
from fairhead.spec.job import MAX_REASONS

_CHUNK_ROWS = 512
"""Explaining a row takes far more time and memory than scoring it."""
_LEAST_PUSH = 1e-6
"""A smaller contribution is rounding error."""


class Reasons(NamedTuple):
    """Both are [row, reason], strongest first."""

    names: NDArray[np.object_]
    contributions: Floats


@dataclass(frozen=True)
class Explainer:
    count: int
    favourable: int
    """An index into the model's classes."""
    columns: Sequence[str]
    input_columns: Ints
    """Each input's index into `columns`."""
    reference: Floats | None
    warnings: tuple[Notice, ...]

    @classmethod
    def of(
        cls, manifest: Manifest, inputs: Preprocessor, count: int, favourable: LabelValue | None
    ) -> Self:
        """Raises `InputError` if the model cannot give these reasons."""
        if not (isinstance(count, Integral) and 1 <= count <= MAX_REASONS):
            message = f"`reasons` must be a whole number from 1 to {MAX_REASONS}, not {count!r}."
            raise InputError("invalid_reasons", message, field="reasons")
        if not manifest.family.gives_reasons:
            raise InputError(
                "reasons_unsupported",
                f"Reasons name a table's columns, and this model takes {manifest.modality.noun}.",
                field="reasons",
                hint="Leave `reasons` out.",
            )
        warnings: list[Notice] = []
        place = _favourable_class(manifest, favourable, warnings)
        columns = [feature.name for feature in inputs.features]
        reference = inputs.reference_row(warnings)
        return cls(int(count), place, columns, inputs.input_features, reference, tuple(warnings))

    def explain(
        self, backbone: Backbone, head: Head, batch: Any, logits: Floats, progress: ProgressReporter
    ) -> Reasons:
        """Splits the log odds of each row's likeliest unfavourable class against the favourable."""
        is_favourable = np.arange(logits.shape[1]) == self.favourable
        rivals = np.where(is_favourable, -np.inf, logits).argmax(axis=1)
        weights = head.weight.astype(np.float64) - head.weight[self.favourable]
        reasons, done = self.blank(len(logits)), 0
        for rival in np.unique(rivals):
            among = np.flatnonzero(rivals == rival)
            for rows in np.split(among, range(_CHUNK_ROWS, len(among), _CHUNK_ROWS)):
                by_input = backbone.explain(batch[rows], weights[rival], self.reference)
                self._write(by_input, rows, reasons)
                progress((done := done + len(rows)) / len(logits))
        return reasons

    def blank(self, rows: int) -> Reasons:
        return Reasons(np.full((rows, self.count), None), np.full((rows, self.count), np.nan))

    def _write(self, by_input: Floats, rows: Ints, reasons: Reasons) -> None:
        by_column = np.zeros((len(rows), len(self.columns)))
        np.add.at(by_column.T, self.input_columns, by_input.T)
        order = np.argsort(-by_column, axis=1, kind="stable")[:, : self.count]
        pushes, found = np.take_along_axis(by_column, order, axis=1), order.shape[1]
        names, is_real = np.array(self.columns, dtype=object)[order], pushes > _LEAST_PUSH
        reasons.names[rows, :found] = np.where(is_real, names, np.array(None))
        reasons.contributions[rows, :found] = np.where(is_real, pushes, np.nan)


def _favourable_class(manifest: Manifest, given: LabelValue | None, warnings: list[Notice]) -> int:
    classes, value = manifest.classes, manifest.favourable if given is None else given
    hint = f"Set `favourable` to one of {show_some(classes)}."
    if value is not None:
        if (place := int(place_among([label_key(value)], classes)[0])) == UNKNOWN:
            message = f"The model has no class {show(value)}."
            raise InputError("unknown_favourable", message, field="favourable", hint=hint)
        return place
    if manifest.positive is None:
        message = "Reasons need to know which outcome is favourable, and the model does not say."
        raise InputError("favourable_required", message, field="favourable", hint=hint)
    message = (
        "The model does not say which outcome is favourable, so the reasons take it to be the "
        f"positive class, {show(classes[manifest.positive])}. If that is the bad outcome, such as "
        f"a default, they are the wrong way round. {hint}"
    )
    warnings.append(Notice("favourable_assumed", message))
    return manifest.positive
