"""Splits the state dict of a team's own network into a backbone and a head."""

from collections import Counter
from collections.abc import Collection, Mapping
from importlib import import_module
from importlib.metadata import version
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fairhead.backbones.architecture import WITH_AUXILIARY_HEADS, Origin
from fairhead.backbones.base import Backbone
from fairhead.backbones.state_dicts import DTYPES
from fairhead.backbones.vision.base import ImageBackbone
from fairhead.bundle.importing.description import Description, ModelDescription
from fairhead.bundle.importing.screening import output_classes, positive_index
from fairhead.bundle.manifest import Manifest
from fairhead.bundle.model import Model
from fairhead.common.errors import InputError
from fairhead.data.options import CellFormat
from fairhead.data.values import show_some
from fairhead.heads.linear import Head, from_outputs
from fairhead.modalities.registry import find_family

_COUNTER = "num_batches_tracked"
"""Batch norm's count of steps. Older checkpoints lack it, and no output depends on it."""


def read_network(tensors: Mapping[str, Tensor], description: ModelDescription) -> Model:
    backbone, last_layer, layer = _build(description)
    expected = backbone.model.state_dict()
    prefix = _prefix(tensors, expected)
    given = {key.removeprefix(prefix): t for key, t in tensors.items() if key.startswith(prefix)}
    name = description.last_layer or last_layer
    head_keys = [key for key in (f"{name}.weight", f"{name}.bias") if key in given]
    auxiliary = WITH_AUXILIARY_HEADS.get(description.architecture, ())
    spare = {key: tensor for key, tensor in given.items() if key.startswith(auxiliary)}

    missing = [key for key in [*expected, f"{name}.weight"] if key not in given]
    known = {prefix + key for key in [*expected, *head_keys, *spare]}
    _check_keys(
        description,
        missing=[prefix + key for key in missing if not key.endswith(_COUNTER)],
        unexpected=[key for key in tensors if key not in known],
        last_layer=(prefix, last_layer),
    )
    last = given[f"{name}.weight"]
    outputs = output_classes(description, len(last) if last.ndim else 0)
    shapes = {key: tensor.shape for key, tensor in expected.items()}
    shapes[f"{name}.weight"] = (len(outputs), *layer.get_parameter("weight").shape[1:])
    shapes[f"{name}.bias"] = (len(outputs),)
    _check_shapes(given, shapes, description)
    dtypes = dtype_names(given)

    backbone.model.load_state_dict(expected | {key: given[key] for key in expected if key in given})
    backbone.spare = spare
    backbone.scale_pixels(description.mean, description.std)
    weight = given[f"{name}.weight"].flatten(1).float().numpy()
    bias = given.get(f"{name}.bias", torch.zeros(len(outputs))).float().numpy()
    is_convolution = isinstance(layer, nn.Conv2d)
    origin = Origin(prefix, dtypes, name, is_convolution, outputs)
    head = from_outputs(Head(weight, bias), outputs)
    return uploaded_model(description, "images", backbone, head, origin)


def uploaded_model(
    description: Description,
    kind: str,
    backbone: Backbone,
    head: Head,
    origin: Origin,
    encoder: dict[str, Any] | None = None,
    formats: dict[str, CellFormat] | None = None,
) -> Model:
    library = description.library
    versions = {"fairhead": version("fairhead"), library: import_module(library).__version__}
    manifest = Manifest(
        kind=kind,
        label=description.label,
        classes=description.classes,
        positive=positive_index(description),
        backbone=backbone.architecture,
        encoder=encoder,
        formats=formats or {},
        calibration=None,
        provenance={"description": description.model_dump(mode="json"), "versions": versions},
        origin=origin,
    )
    return Model(manifest, backbone, head, np.empty(0, np.uint64), torch.device("cpu"))


def dtype_names(tensors: Mapping[str, Tensor]) -> dict[str, str]:
    names = {dtype: name for name, dtype in DTYPES.items()}
    if odd := [key for key, tensor in tensors.items() if tensor.dtype not in names]:
        raise InputError(
            "invalid_weights",
            f"Fairhead cannot compute with {tensors[odd[0]].dtype}, as in {show_some(odd, 5)}.",
            field="file",
            hint="Save the network as float32, float16 or bfloat16.",
        )
    return {key: names[tensor.dtype] for key, tensor in tensors.items()}


def _build(description: ModelDescription) -> tuple[ImageBackbone, str, nn.Module]:
    try:
        architecture = description.to_architecture()
        builder = find_family(architecture.name, "images")[1].load()
        assert issubclass(builder, ImageBackbone)
        backbone = builder(architecture).eval()
    except InputError as error:
        field = "image_size" if error.field == "backbone.image_size" else "architecture"
        raise InputError(error.code, error.message, field=field, hint=error.hint) from error
    if len(layers := backbone.last_layers()) != 1:
        raise InputError(
            "backbone_unavailable",
            f"{description.architecture!r} does not end in a single linear layer.",
            field="architecture",
            hint="Upload this network's embeddings as a dataset.",
        )
    ((name, layer),) = layers.items()
    if not f"{description.last_layer or name}.".startswith(f"{name}."):
        raise InputError(
            "weights_mismatch",
            f"The last layer of {description.architecture!r} is {name!r}, or lies within it.",
            field="last_layer",
        )
    return backbone, name, layer


def _prefix(keys: Collection[str], expected: Collection[str]) -> str:
    """What wrappers put before the network's keys: `module.`, `_orig_mod.`, `model.`."""
    votes = Counter({"": 0})
    for key in keys:
        parts = key.split(".", 16)
        starts = ("".join(f"{part}." for part in parts[:depth]) for depth in range(len(parts)))
        votes.update(start for start in starts if key.removeprefix(start) in expected)
    return votes.most_common(1)[0][0]


def _check_keys(
    description: ModelDescription,
    *,
    missing: list[str],
    unexpected: list[str],
    last_layer: tuple[str, str],
) -> None:
    if not (missing or unexpected):
        return
    prefix, name = last_layer
    inner = {key.rpartition(".")[0] for key in unexpected if key.startswith(f"{prefix}{name}.")}
    hint = "Check `library` and `architecture`, and save the state dict of that network alone."
    if len(inner) > 1:
        hint = f"{name!r} holds several layers. Upload the last one's inputs as embeddings."
    elif inner and len(missing) == 1:
        moved = inner.pop().removeprefix(prefix)
        hint = f"If only dropout comes between the features and it, set `last_layer` to {moved!r}."
    faults = [
        f"{words} {show_some(keys, 5)}."
        for words, keys in (("The file lacks", missing), ("It has no place for", unexpected))
        if keys
    ]
    raise _mismatch(description, " ".join(faults), hint)


def _check_shapes(
    given: Mapping[str, Tensor],
    shapes: Mapping[str, tuple[int, ...]],
    description: ModelDescription,
) -> None:
    if wrong := [
        key for key, tensor in given.items() if tensor.shape != shapes.get(key, tensor.shape)
    ]:
        first = wrong[0]
        raise _mismatch(
            description,
            f"The shapes differ in {show_some(wrong, 5)}: the first is {list(given[first].shape)}, "
            f"not {list(shapes[first])}.",
            "Check `architecture` and `image_size`. The network must take RGB images.",
        )


def _mismatch(description: ModelDescription, faults: str, hint: str) -> InputError:
    message = f"The weights do not fit {description.library}'s {description.architecture}. {faults}"
    return InputError("weights_mismatch", message, field="file", hint=hint)
