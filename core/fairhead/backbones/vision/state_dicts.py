"""An image model's weights, as the library that its architecture comes from loads them."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from fairhead.backbones.vision.base import ImageBackbone
from fairhead.bundle.manifest import Origin
from fairhead.bundle.model import Model
from fairhead.common.errors import InputError
from fairhead.heads.linear import to_outputs
from fairhead.training.network import weights_of

DTYPES = {
    name: getattr(torch, name)
    for name in ("float32", "float16", "bfloat16", "int64", "int32", "bool")
}


def original_state_dict(
    model: Model, origin: Origin, order: Sequence[int] | None = None
) -> dict[str, Tensor]:
    """The keys, types and shapes that the team's network came with."""
    tensors = {
        **weights_of(model.backbone.get_submodule("model")),
        **model.spare,
        **_last_layer(model, origin.last_layer, order or origin.outputs, origin.is_convolution),
    }
    return {
        origin.prefix + key: _narrowed(tensors[key], DTYPES[dtype])
        for key, dtype in origin.dtypes.items()
    }


def library_state_dict(
    model: Model, backbone: ImageBackbone, order: Sequence[int]
) -> dict[str, Tensor]:
    """For the architecture as its library builds it with `num_classes=len(order)`."""
    layers = backbone.last_layers()
    if not layers or any(layer.bias is None for layer in layers.values()):
        raise InputError(
            "export_unsupported",
            f"{backbone.architecture.name!r} does not end in a plain linear layer with a bias, so "
            "its own class cannot hold this model's head.",
            field="format",
            hint="Export it as ONNX, or use the bundle.",
        )
    tensors = weights_of(backbone.model)
    for name, layer in layers.items():
        tensors |= _last_layer(model, name, order, isinstance(layer, nn.Conv2d))
    return tensors


def _last_layer(
    model: Model, name: str, order: Sequence[int], is_convolution: bool
) -> dict[str, Tensor]:
    layer = to_outputs(model.head, order)
    weight = torch.tensor(layer.weight[..., None, None] if is_convolution else layer.weight)
    return {f"{name}.weight": weight, f"{name}.bias": torch.tensor(layer.bias)}


def _narrowed(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    """A tensor that a job has trained further stays float32, since rounding would change it."""
    narrow = tensor.to(dtype)
    return narrow if narrow.to(tensor.dtype).equal(tensor) else tensor
