"""Exports a table model, from its weights as plain arrays."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from fairhead.bundle.exports import ExportFormat, Outputs, metadata, output_classes
from fairhead.bundle.manifest import Manifest
from fairhead.bundle.onnx_outputs import add_head
from fairhead.common.arrays import Floats
from fairhead.common.cache import writing
from fairhead.common.onnx_graph import Graph, check_size
from fairhead.heads.linear import Head, to_outputs
from fairhead.modalities.table.onnx_inputs import Entry, add_encoder, input_names


def export_table(
    manifest: Manifest,
    weights: Mapping[str, Floats],
    format: ExportFormat,
    target: Path,
    outputs: Outputs | None,
) -> None:
    names = [f"backbone.layers.{index}" for index in range(len(manifest.backbone.hidden))]
    *hidden, head = (Head(weights[f"{n}.weight"], weights[f"{n}.bias"]) for n in [*names, "head"])
    order, markers = output_classes(manifest, outputs), manifest.formats
    entries = [
        {**entry, "missing": markers[entry["name"]].missing if entry["name"] in markers else []}
        for entry in (manifest.encoder or {})["inputs"]
    ]
    if format == "onnx":
        check_size(sum(array.nbytes for array in weights.values()))
        graph, inputs = Graph(), input_names([entry["name"] for entry in entries])
        values = add_encoder(graph, entries, inputs)
        for layer in hidden:
            values = graph.node(
                "Relu", graph.node("Gemm", values, layer.weight, layer.bias, transB=1)
            )
        add_head(graph, values, head, manifest)
        graph.save(target, metadata(manifest, order, inputs=inputs))
        return

    first, *others = [*hidden, to_outputs(head, order)]
    tensors: dict[str, Floats] = {}
    for index, layer in enumerate([_unscaled(first, entries), *others]):
        # The keys of a Linear or, with a ReLU after each but the last, of a Sequential.
        prefix = f"{2 * index}." if hidden else ""
        tensors |= {f"{prefix}weight": layer.weight, f"{prefix}bias": layer.bias}
    described = [described for entry in entries for described in _describe(entry)]
    with writing(target) as draft:
        header = metadata(manifest, order, inputs=described, hidden=manifest.backbone.hidden)
        draft.write_bytes(safetensors.numpy.save(tensors, header))


def _unscaled(layer: Head, entries: Sequence[Entry]) -> Head:
    """The layer that does to raw values what this one does to standardised ones."""
    shifts, scales = [], []
    for entry in entries:
        flags = len(entry.get("values", [])) + entry.get("flags_missing", False)
        shifts += [*np.atleast_1d(entry.get("shift", [])), *[0.0] * flags]
        scales += [*np.atleast_1d(entry.get("scale", [])), *[1.0] * flags]
    weight = (layer.weight / np.array(scales)).astype(np.float32)
    return Head(weight, layer.bias - weight @ np.array(shifts))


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
