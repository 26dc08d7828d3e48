"""The formats in which a model runs without Fairhead. Loads without torch."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal, get_args

import numpy as np

from fairhead.backbones.base import Backbone, ExportRequest
from fairhead.backbones.family import Family
from fairhead.bundle.manifest import Manifest, read_manifest
from fairhead.bundle.mlflow_export import RULES, graph_manifest, write_mlflow
from fairhead.common.cache import writing
from fairhead.common.errors import InputError, suggest
from fairhead.common.isolated_calls import call_isolated
from fairhead.common.onnx_graph import BATCH, Graph
from fairhead.heads.linear import Head
from fairhead.metrics.calibration import Calibration

ExportFormat = Literal["onnx", "safetensors", "native", "mlflow"]
Outputs = Literal["per_class", "one_logit"]


def formats_of(kind: str, family: Family) -> dict[str, str]:
    """The formats of a model with this kind of input, each with the ending of its file."""
    has_mlflow = "onnx" in family.formats and kind in RULES
    return {**family.formats, **({"mlflow": "mlflow.zip"} if has_mlflow else {})}


def export_model(
    bundle: Path, format: ExportFormat, target: Path, *, outputs: Outputs | None = None
) -> None:
    """Exports in a process of its own, so that the caller loads no model's library."""
    _check_options(read_manifest(bundle), format, outputs)
    call_isolated(
        "fairhead.bundle.model:export_bundle",
        {"bundle": str(bundle), "format": format, "target": str(target), "outputs": outputs},
    )


def write_export(
    manifest: Manifest,
    backbone: Backbone,
    head: Head,
    format: ExportFormat,
    target: Path,
    outputs: Outputs | None,
) -> None:
    _check_options(manifest, format, outputs)
    if format == "mlflow":
        with TemporaryDirectory(prefix="fairhead-") as scratch:
            inner = Path(scratch, "model.onnx")
            write_export(graph_manifest(manifest), backbone, head, "onnx", inner, None)
            write_mlflow(manifest, inner, target)
        return
    preprocessor = manifest.preprocessor()
    described = preprocessor.describe(format) | backbone.describe(format)
    if format == "onnx":
        graph = Graph()
        features = backbone.add_to_graph(graph, preprocessor.add_to_graph(graph))
        _add_head(graph, features, head, manifest)
        graph.save(target, _metadata(manifest, list(range(len(manifest.classes))), **described))
        return
    order = list(backbone.own_outputs or _output_classes(manifest, outputs))
    metadata = _metadata(manifest, order, **described)
    request = ExportRequest(format, head, order, manifest.origin, preprocessor.scaling, metadata)
    with writing(target) as draft:
        draft.write_bytes(backbone.export(request))


def _check_options(manifest: Manifest, format: ExportFormat, outputs: Outputs | None) -> None:
    for field, value, choices in (("format", format, ExportFormat), ("outputs", outputs, Outputs)):
        if value not in get_args(choices) and (field, value) != ("outputs", None):
            hint = suggest(str(value), get_args(choices))
            raise InputError(
                "invalid_export", f"{value!r} is not on offer.", field=field, hint=hint
            )
    if format not in (formats := formats_of(manifest.kind, manifest.family)):
        message = f"A model with the backbone {manifest.backbone.name!r} has no {format} file."
        hint = f"Export it as {' or '.join(formats)}."
        raise InputError("invalid_export", message, field="format", hint=hint)
    if outputs is not None and format != "safetensors":
        message = f"A file of the format {format} always has the same outputs."
    elif outputs == "one_logit" and (len(manifest.classes) > 2 or manifest.positive is None):
        message = "One logit takes a model of two classes, one of them positive."
    else:
        return
    raise InputError("invalid_export", message, field="outputs", hint="Leave `outputs` out.")


def _output_classes(manifest: Manifest, outputs: Outputs | None) -> list[int]:
    """Each exported output's class. By default, as the team's network had them."""
    own = manifest.origin.outputs if manifest.origin else []
    if own and outputs in (None, "one_logit" if len(own) == 1 else "per_class"):
        return own
    if outputs == "one_logit" and manifest.positive is not None:
        return [manifest.positive]
    return list(range(len(manifest.classes)))


def _metadata(manifest: Manifest, order: list[int], **further: Any) -> dict[str, str]:
    """Both formats hold only text, so each value is JSON."""
    classes, positive = manifest.classes, manifest.positive
    fields = {
        "label": manifest.label,
        "classes": classes if len(order) == 1 else [classes[index] for index in order],
        "outputs": [classes[index] for index in order],
        "positive": None if positive is None else classes[positive],
        "calibration": manifest.calibration,
        **further,
    }
    return {name: json.dumps(value) for name, value in fields.items()}


def _add_head(graph: Graph, features: str, head: Head, manifest: Manifest) -> None:
    """What `Head.logits` and `Predictions.from_logits` do, in float64 as they do it."""
    weight, bias = head.weight.T.astype(np.float64), head.bias.astype(np.float64)
    logits = graph.node("Add", graph.node("MatMul", graph.cast(features, np.float64), weight), bias)
    scores, count = graph.node("Softmax", logits, axis=1), len(manifest.classes)
    classes = np.array(manifest.classes)
    classes = classes.astype(object) if classes.dtype.kind == "U" else classes
    chosen = graph.node("ArgMax", logits, axis=1, keepdims=0)
    graph.output("prediction", graph.node("Gather", classes, chosen), classes.dtype, [BATCH])

    def output(name: str, value: str, *further_axes: int) -> None:
        graph.output(name, graph.cast(value, np.float32), np.float32, [BATCH, *further_axes])

    positive = manifest.positive if count == 2 else None
    if positive is None:
        output("score", graph.node("ReduceMax", scores, [1], keepdims=0))
    else:
        output("score", graph.node("Gather", scores, positive, axis=1))
    output("class_scores", scores, count)
    if positive is not None and manifest.calibration:
        calibration = Calibration.from_json(manifest.calibration)
        ours, theirs = (graph.node("Gather", logits, i, axis=1) for i in (positive, 1 - positive))
        scaled = graph.node("Mul", graph.node("Sub", ours, theirs), calibration.slope)
        output(
            "probability", graph.node("Sigmoid", graph.node("Add", scaled, calibration.intercept))
        )
