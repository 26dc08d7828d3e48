"""A model that answers requests in a process without torch.

Rows go through the model's own preprocessor, as a job's do. ONNX Runtime runs only the backbone and
the head, since the preprocessing in a downloaded ONNX file knows fewer spellings and cannot warn.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fairhead.bundle.manifest import MANIFEST, read_manifest, read_member
from fairhead.bundle.predictions import Predictions
from fairhead.common.arrays import Floats
from fairhead.common.errors import InputError, Notice
from fairhead.common.imports import import_onnxruntime
from fairhead.common.limits import Limits

onnxruntime = import_onnxruntime()

_MOST_INSTANT_BYTES = 2**22
"""The graph's size times the rows, which takes well under a millisecond up to here."""
_SESSION_BYTES = 2**20
# Bytes of memory for each byte of a file. A manifest may hold a tokenizer.
_NETWORK_FACTOR, _TREES_FACTOR, _MANIFEST_FACTOR = 2, 8, 20

PredictionRow = dict[str, Any]


def memory_needed(bundle: Path, graph: Path) -> int:
    """An estimate of the bytes that an `OnlineModel` holds between requests."""
    manifest_bytes = len(read_member(bundle, MANIFEST))
    factor = _TREES_FACTOR if read_manifest(bundle).family.has_trees else _NETWORK_FACTOR
    return _SESSION_BYTES + factor * graph.stat().st_size + _MANIFEST_FACTOR * manifest_bytes


class OnlineModel:
    """Several threads may use one at once. Each call runs on one core."""

    def __init__(self, bundle: Path, graph: Path) -> None:
        self.manifest = read_manifest(bundle)
        self._reader = self.manifest.preprocessor().request_reader()
        self._most_instant_rows = _MOST_INSTANT_BYTES // graph.stat().st_size
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        # Either would keep the memory of the largest batch for as long as the model.
        options.enable_cpu_mem_arena = options.enable_mem_pattern = False
        self._session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        self._input = self._session.get_inputs()[0].name

    def predict_at_once(self, rows: Sequence[Any]) -> list[PredictionRow] | None:
        """None unless that takes next to no time, and the rows call for no warning or error."""
        if not 0 < len(rows) <= self._most_instant_rows:
            return None
        batch = self._reader.plain_batch(rows)
        return None if batch is None else self._rows_of(self._logits(batch), 0)

    def predict(
        self, rows: Sequence[Any], limits: Limits, warnings: list[Notice]
    ) -> Iterator[list[PredictionRow]]:
        """Yields a few rows' predictions at a time, so that a caller can share out its threads.

        `rows` are JSON objects, or the bytes of files. This adds to `warnings`.
        """
        done = 0
        for batch in self._reader.batches(rows, limits, warnings):
            yield self._rows_of(self._logits(batch), done)
            done += len(batch)

    def _logits(self, batch: Any) -> Floats:
        logits: Floats = self._session.run(["logits"], {self._input: batch})[0]
        return logits

    def _rows_of(self, logits: Floats, first_row: int) -> list[PredictionRow]:
        if not (is_finite := np.isfinite(logits)).all():
            row = first_row + int(is_finite.all(axis=1).argmin())
            message = f"The model's outputs for row {row} are not finite."
            hint = "Check the row for numbers far beyond those of training."
            raise InputError("infinite_value", message, field=f"rows.{row}", hint=hint)
        columns = Predictions.of_model(logits, self.manifest).columns(self.manifest.classes)
        names, numbers = ["row", *columns], range(first_row, first_row + len(logits))
        rows = zip(numbers, *(values.tolist() for values in columns.values()), strict=True)
        return [dict(zip(names, row, strict=True)) for row in rows]
