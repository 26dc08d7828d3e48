"""Puts a head into a state dict with the keys and types that a team's network came with."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from fairhead.backbones.architecture import Origin
from fairhead.common.arrays import Floats
from fairhead.common.errors import Notice
from fairhead.heads.linear import Head, from_outputs, to_outputs

DTYPES = {
    name: getattr(torch, name)
    for name in ("float32", "float16", "bfloat16", "int64", "int32", "bool")
}
_NOTABLE_SHARE = 0.005


def as_uploaded(
    body: Mapping[str, Tensor], head: Head, origin: Origin, outputs: Sequence[int]
) -> dict[str, Tensor]:
    tensors = {
        **body,
        **last_layer_tensors(head, origin.last_layer, outputs, origin.is_convolution),
    }
    return {
        origin.prefix + key: _narrowed(tensors[key], DTYPES[dtype])
        for key, dtype in origin.dtypes.items()
    }


def last_layer_tensors(
    head: Head, name: str, outputs: Sequence[int], is_convolution: bool
) -> dict[str, Tensor]:
    layer = to_outputs(head, outputs)
    weight = torch.tensor(layer.weight[..., None, None] if is_convolution else layer.weight)
    return {f"{name}.weight": weight, f"{name}.bias": torch.tensor(layer.bias)}


def _narrowed(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    """A tensor that a job has trained further stays float32, since rounding would change it."""
    narrow = tensor.to(dtype)
    return narrow if narrow.to(tensor.dtype).equal(tensor) else tensor


def fit_into(origin: Origin, head: Head, sample: Callable[[], Floats]) -> tuple[Head, list[Notice]]:
    """The nearest head that a last layer without a bias, or of 16-bit numbers, can hold."""
    layer = to_outputs(head, origin.outputs)
    dtypes = [
        DTYPES[origin.dtypes.get(f"{origin.last_layer}.{name}", "float32")]
        for name in ("weight", "bias")
    ]
    if origin.has_bias and dtypes == [torch.float32] * 2:
        return from_outputs(layer, origin.outputs), []

    features = sample()
    if not origin.has_bias:
        layer = _without_bias(layer, features)
    weight, bias = map(_rounded, (layer.weight, layer.bias), dtypes)
    nearest = from_outputs(Head(weight, bias), origin.outputs)
    before, after = (each.logits(features).argmax(axis=1) for each in (head, nearest))
    if (share := np.mean(before != after)) <= _NOTABLE_SHARE:
        return nearest, []
    cause = "has no bias" if not origin.has_bias else "holds 16-bit numbers"
    message = (
        f"The network's last layer {cause}. Fitting the head into it changed {share:.1%} of "
        "the decisions, which the figures include, but not the frontier. Upload the network "
        "with a float32 last layer that has a bias, even one of zeros."
    )
    return nearest, [Notice("head_approximated", message)]


def _without_bias(layer: Head, features: Floats) -> Head:
    """Moves the bias onto the blend of features that is nearest to 1 in every row."""
    features = features.astype(np.float64)
    gram = features.T @ features
    gram[np.diag_indices_from(gram)] += 1e-4 * gram.diagonal().mean() + 1e-12
    constant = np.linalg.solve(gram, features.sum(axis=0))
    return Head(layer.weight + np.outer(layer.bias, constant), np.zeros_like(layer.bias))


def _rounded(values: Floats, dtype: torch.dtype) -> Floats:
    largest = torch.finfo(dtype).max
    rounded: Floats = torch.tensor(values).clip(-largest, largest).to(dtype).float().numpy()
    return rounded
