"""Exports an image model."""

import warnings
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import safetensors.torch
import torch

from fairhead.backbones.families import TORCHVISION_PREFIX
from fairhead.backbones.vision.base import ImageBackbone
from fairhead.backbones.vision.state_dicts import library_state_dict, original_state_dict
from fairhead.bundle.exports import ExportFormat, Outputs, metadata, output_classes
from fairhead.bundle.model import Model, load
from fairhead.bundle.onnx_outputs import add_head
from fairhead.common.cache import writing
from fairhead.common.errors import InputError
from fairhead.common.onnx_graph import BATCH, OPSET, Graph, check_size
from fairhead.modalities.image.onnx_inputs import add_resizing
from fairhead.modalities.image.resizing import ResizeAndCrop


def export_bundle(bundle: str, format: ExportFormat, target: str, outputs: Outputs | None) -> None:
    """What the process of an export runs."""
    load(bundle).export(target, format, outputs=outputs)


def export_images(
    model: Model,
    backbone: ImageBackbone,
    format: ExportFormat,
    target: Path,
    outputs: Outputs | None,
) -> None:
    manifest, resizing = model.manifest, ResizeAndCrop.of(backbone.architecture)
    assert resizing is not None
    description = _describe(backbone, resizing)
    if format == "onnx":
        check_size(sum(tensor.nbytes for tensor in backbone.state_dict().values()))
        graph = Graph()
        images = _add_input(graph, resizing)
        features = graph.include(_trace(backbone), add_resizing(graph, images, resizing))
        add_head(graph, features, model.head, manifest)
        graph.save(target, metadata(manifest, list(range(len(model.classes))), **description))
        return

    order = output_classes(manifest, outputs)
    if manifest.origin is None:
        tensors = library_state_dict(model, backbone, order)
    else:
        tensors = original_state_dict(model, manifest.origin, order)
    with writing(target) as draft:
        draft.write_bytes(safetensors.torch.save(tensors, metadata(manifest, order, **description)))


def _add_input(graph: Graph, resizing: ResizeAndCrop) -> str:
    """With a grey range, the graph takes the files' own values and does what `to_levels` does."""
    shape: list[int | str] = [BATCH, "height", "width", 3]
    if resizing.grey_range is None:
        return graph.input("image", np.uint8, shape)
    black, white = map(float, resizing.grey_range)
    values = graph.cast(graph.input("image", np.float32, shape), np.float64)
    levels = graph.node("Mul", graph.node("Sub", values, black), 256 / (white - black))
    return graph.cast(graph.node("Floor", graph.node("Clip", levels, 0.0, 255.0)), np.uint8)


def _describe(backbone: ImageBackbone, resizing: ResizeAndCrop) -> dict[str, Any]:
    """In the words of a `ModelDescription`, with the grey range if the model keeps one."""
    name = backbone.architecture.name
    mean, std = (
        [round(value / 255, 7) for value in buffer.flatten().tolist()]
        for buffer in (backbone.mean, backbone.deviation)
    )
    return {
        "library": "torchvision" if name.startswith(TORCHVISION_PREFIX) else "timm",
        "architecture": name.removeprefix(TORCHVISION_PREFIX),
        "resize": resizing.sides,
        "interpolation": resizing.interpolation,
        "image_size": resizing.size,
        "mean": mean,
        "std": std,
        "transform_input": backbone.architecture.transform_input,
        **({"grey_range": resizing.grey_range} if resizing.grey_range else {}),
    }


def _trace(backbone: ImageBackbone) -> onnx.GraphProto:
    backbone = deepcopy(backbone).cpu().eval()
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                backbone,
                (backbone.sample_images(2),),
                dynamic_shapes=({0: torch.export.Dim(BATCH)},),
                opset_version=OPSET,
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise _untraceable(backbone) from error
    assert program is not None
    traced: onnx.GraphProto = program.model_proto.graph
    if any(node.domain for node in traced.node):
        raise _untraceable(backbone)
    for node in traced.node:
        # These hold stack traces, with this machine's paths.
        node.ClearField("metadata_props")
    return traced


def _untraceable(backbone: ImageBackbone) -> InputError:
    return InputError(
        "export_unsupported",
        f"torch cannot express {backbone.architecture.name!r} in ONNX's standard operators.",
        field="format",
        hint="Export it as safetensors.",
    )
