"""Tables: each chosen column is a number, a category or an embedding."""

import math
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, ClassVar, Self

import numpy as np

from fairhead.backbones.architecture import Architecture, TreeColumn
from fairhead.backbones.boosters.families import LIGHTGBM, XGBOOST
from fairhead.backbones.family import LINEAR, MLP
from fairhead.common.arrays import Floats, Ints, Mask
from fairhead.common.cache import digest
from fairhead.common.errors import Notice
from fairhead.common.limits import Limits
from fairhead.common.onnx_graph import BATCH, Graph
from fairhead.common.population import Part
from fairhead.data.options import CellFormat
from fairhead.data.rows import Rows
from fairhead.data.spellings import category_warnings, respelled_warnings
from fairhead.data.tables import as_table
from fairhead.data.vectors import flawed
from fairhead.modalities.base import Copies, Feature, JobRows, Modality, Preprocessor
from fairhead.modalities.request_rows import RequestReader
from fairhead.modalities.table.copies import find_copies
from fairhead.modalities.table.encoding import TableEncoder
from fairhead.modalities.table.features import check_features, choose_features
from fairhead.modalities.table.onnx_inputs import Entry, add_encoder, add_tree_encoder, input_names
from fairhead.modalities.table.request_rows import TableRequests
from fairhead.modalities.table.tree_encoding import TreeEncoder
from fairhead.spec import JobSpec, JudgedSpec
from fairhead.training.inputs import BATCH_ROWS, Inputs


@dataclass
class TablePreprocessor(Preprocessor):
    architecture: Architecture
    encoder: TableEncoder
    formats: Mapping[str, CellFormat] = field(default_factory=dict)
    dtype: ClassVar[type[np.floating]] = np.float32

    @property
    def features(self) -> Sequence[Feature]:
        return self.encoder.features

    @property
    def scaling(self) -> tuple[Floats, Floats] | None:
        shifts, scales = [], []
        for entry in self._entries:
            flags = len(entry.get("values", [])) + entry.get("flags_missing", False)
            shifts += [*np.atleast_1d(entry.get("shift", [])), *[0.0] * flags]
            scales += [*np.atleast_1d(entry.get("scale", [])), *[1.0] * flags]
        return np.array(shifts), np.array(scales)

    @property
    def input_features(self) -> Ints:
        return self.encoder.input_features

    def reference_row(self, warnings: list[Notice]) -> Floats | None:
        return self.encoder.mean_row(warnings)

    def to_json(self) -> dict[str, Any]:
        return self.encoder.to_json()

    def check(self, rows: Rows, field: str) -> None:
        check_features(self.features, rows, field)
        for name, width in self.encoder.embedding_widths.items():
            if (found := rows.columns[name].width) != width:
                flaw = f"the stored model takes {width} numbers a row, not {found}"
                raise flawed(name, flaw, field)

    def inputs(self, job: JobRows) -> Inputs:
        # Left until a row is needed: a job on cached features needs none.
        packed = lru_cache(lambda: self.encoder.pack(job.rows.table(self.encoder.columns)))
        identity = digest(job.rows.digest, self.to_json())
        return Inputs(lambda rows: packed().unpack(rows), len(job.rows), identity)

    def fingerprints(self, rows: Rows) -> Ints:
        return self.encoder.fingerprints(rows.table(self.encoder.columns))

    def warnings(self, job: JobRows, *, is_drawn: bool) -> list[Notice]:
        """Among rows that are drawn at random, a few new categories are expected, and no news."""
        names = [feature.name for feature in self.features if feature.kind == "categorical"]
        new_values = self.encoder.new_values(job.rows.table(names)) if names else {}
        return respelled_warnings(new_values) if is_drawn else category_warnings(new_values)

    def movable_inputs(self, without: Collection[str]) -> Mask | None:
        return self.encoder.continuous_mask(without)

    def batches(self, data: Any, warnings: list[Notice]) -> Iterator[Any]:
        like = {name: self.formats[name] for name in self.encoder.columns if name in self.formats}
        table = as_table(data, like)
        renamed = self.for_columns(table.column_names)
        if renamed.formats != self.formats and isinstance(data, str | os.PathLike):
            table = as_table(data, renamed.formats)
        encoder = renamed.encoder
        for start in range(0, table.num_rows, BATCH_ROWS):
            yield encoder.encode(table.slice(start, BATCH_ROWS))
        if table.num_rows:
            warnings += encoder.warnings(table)

    def add_batch_input(self, graph: Graph) -> str:
        return graph.input("rows", self.dtype, [BATCH, self.encoder.width])

    def request_reader(self) -> RequestReader:
        return TableRequests(self.encoder, self.formats, self.dtype)

    def add_to_graph(self, graph: Graph) -> str:
        return add_encoder(graph, self._entries, input_names(self.encoder.columns))

    def describe(self, format: str) -> dict[str, Any]:
        if format == "onnx":
            return {"inputs": input_names(self.encoder.columns)}
        return {"inputs": [each for entry in self._entries for each in _describe(entry)]}

    @property
    def _entries(self) -> list[Entry]:
        return [
            {**entry, "missing": self.formats.get(entry["name"], CellFormat()).missing}
            for entry in self.to_json()["inputs"]
        ]


@dataclass
class TreePreprocessor(TablePreprocessor):
    encoder: TreeEncoder
    dtype = np.float64

    @property
    def scaling(self) -> None:
        return None

    @property
    def tree_columns(self) -> Sequence[TreeColumn]:
        return self.encoder.tree_columns

    def reference_row(self, warnings: list[Notice]) -> None:
        return None

    def for_columns(self, names: Collection[str]) -> Self:
        encoder = self.encoder.for_columns(names)
        now = dict(zip(self.encoder.columns, encoder.columns, strict=True))
        formats = {now.get(name, name): each for name, each in self.formats.items()}
        return replace(self, encoder=encoder, formats=formats)

    def warnings(self, job: JobRows, *, is_drawn: bool) -> list[Notice]:
        blanks = self.encoder.blank_warnings(job.rows.table)
        return [*super().warnings(job, is_drawn=is_drawn), *blanks]

    def movable_inputs(self, without: Collection[str]) -> None:
        return None

    def add_to_graph(self, graph: Graph) -> str:
        return add_tree_encoder(graph, self._entries, input_names(self.encoder.columns))

    def describe(self, format: str) -> dict[str, Any]:
        if format == "onnx":
            return super().describe(format)
        kept = ("name", "kind", "missing")
        return {"inputs": [{k: entry[k] for k in kept if entry[k]} for entry in self._entries]}


class Tables(Modality):
    name = "table"
    dataset_kind = "table"
    noun = "a table"
    task = "tabular-classification"
    families = (LINEAR, MLP, LIGHTGBM, XGBOOST)
    default_backbone = "mlp"

    def find_copies(self, spec: JudgedSpec, rows: Rows, among: Mask, strata: Ints) -> Copies | None:
        return find_copies(spec, rows, among, strata)

    def choose_features(
        self, spec: JobSpec, rows: Rows, seen: Mask
    ) -> tuple[Sequence[Feature], list[Notice]]:
        return choose_features(spec, rows, seen)

    def fit(self, spec: JobSpec, features: Sequence[Feature], job: JobRows) -> Preprocessor:
        table = job.rows.table([feature.name for feature in features])
        name, hidden = str(spec.backbone.name), tuple(spec.backbone.hidden or ())
        encoding, preprocessor = self._classes_for(name)
        encoder = encoding.fit(table.take(np.flatnonzero(job.parts == Part.TRAIN)), features)
        return preprocessor(Architecture(name, encoder.width, hidden), encoder)

    def restore(
        self,
        architecture: Architecture,
        encoder: dict[str, Any] | None,
        formats: Mapping[str, CellFormat],
    ) -> Preprocessor:
        encoding, preprocessor = self._classes_for(architecture.name)
        return preprocessor(architecture, encoding.from_json(encoder or {}), formats)

    def check_stored(
        self, architecture: Architecture, encoder: dict[str, Any] | None, limits: Limits
    ) -> Iterator[tuple[str, bool]]:
        yield "backbone", architecture.image_size is None and architecture.grey_range is None
        entries = (encoder or {})["inputs"]
        yield "encoder", 0 < len(entries) <= limits.max_columns and all(map(_is_sound, entries))
        restored = self._classes_for(architecture.name)[0].from_json({"inputs": entries})
        yield "encoder", len(set(restored.columns)) == len(entries)
        yield "encoder", restored.width == architecture.input_width

    def _classes_for(self, name: str) -> tuple[type[TableEncoder], type[TablePreprocessor]]:
        if self.family_of(name).has_trees:
            return TreeEncoder, TreePreprocessor
        return TableEncoder, TablePreprocessor


def _is_sound(entry: dict[str, Any]) -> bool:
    if not (isinstance(entry["name"], str) and isinstance(entry.get("flags_missing", True), bool)):
        return False
    if not all(0 <= share <= 1 for share in entry.get("shares", ())):
        return False
    if entry["kind"] == "categorical":
        values = entry["values"]
        if not all(
            isinstance(entry.get(k, True), bool) for k in ("as_written", "matches_spellings")
        ):
            return False
        is_text = isinstance(values, list) and all(isinstance(value, str) for value in values)
        return is_text and len(set(values)) == len(values) == len(entry.get("categories", values))
    if entry.keys() == {"kind", "name"}:
        return True
    if entry["kind"] == "embedding":
        shifts, scales = entry["shift"], entry["scale"]
    else:
        shifts, scales = [entry["shift"]], [entry["scale"]]
        if not float("-inf") < entry["low"] <= entry["high"] or not math.isfinite(entry["fill"]):
            return False
    pairs = list(zip(shifts, scales, strict=True))
    return bool(pairs) and all(math.isfinite(shift) and scale > 0 for shift, scale in pairs)


def _describe(entry: Entry) -> Iterator[dict[str, Any]]:
    """What the first layer takes from this column, in order."""
    column = {"column": entry["name"]} | ({"missing": entry["missing"]} if entry["missing"] else {})
    if entry["kind"] == "embedding":
        yield {**column, "kind": "embedding", "width": len(entry["shift"])}
    elif entry["kind"] == "numeric":
        yield {**column, "kind": "number", **{key: entry[key] for key in ("fill", "low", "high")}}
    else:
        yield {**column, "kind": "one_hot", "values": entry["values"]}
    if entry.get("flags_missing"):
        yield {**column, "kind": "is_missing"}
