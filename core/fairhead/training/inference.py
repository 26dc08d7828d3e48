"""A copy of a backbone that gives the same float32 features faster, and cannot be trained."""

import io
import logging
import warnings
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, fx, nn
from torch.nn.functional import linear
from torch.nn.utils.fusion import fuse_conv_bn_eval

from fairhead.common.arrays import Floats, Ints
from fairhead.common.imports import import_onnxruntime
from fairhead.training.inputs import Inputs
from fairhead.training.network import embed_batch
from fairhead.training.runtime import Runtime

_LEAST_INPUT_BYTES = 40_000_000
"""With fewer pixels than these, converting a network for ONNX Runtime costs more than it saves."""
_MOST_WEIGHT_BYTES = 2**29
"""The conversion holds three copies of the weights."""
_TOLERANCE = 1e-4
"""Of the features' standard deviation. Rounding alone gives about a twentieth of that."""
logger = logging.getLogger(__name__)


def fast_embedder(
    backbone: nn.Module, inputs: Inputs, runtime: Runtime
) -> Callable[[Ints], Floats]:
    """In float32 whatever the job trains in, so that reports describe the download."""
    network = for_inference(backbone)
    embed: Callable[[Any], Floats] = partial(embed_batch, network, runtime=runtime.exact)
    if inputs.is_heavy and not runtime.is_gpu:
        is_long = inputs.count * inputs.read(np.arange(1)).nbytes >= _LEAST_INPUT_BYTES
        if is_long and sum(weight.nbytes for weight in network.parameters()) <= _MOST_WEIGHT_BYTES:
            sample = inputs.read(np.arange(5) % inputs.count)
            embed = in_onnx_runtime(network, sample, embed(sample)) or embed
    return lambda rows: embed(inputs.read(rows))


def in_onnx_runtime(
    network: nn.Module, sample: NDArray[Any], expected: Floats
) -> Callable[[Any], Floats] | None:
    """The network in the CPU's faster engine, or None unless that gives the `expected` features."""
    onnxruntime = import_onnxruntime()
    options, file = onnxruntime.SessionOptions(), io.BytesIO()
    options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), 4
    # Between two batches, the cores are needed for decoding.
    options.add_session_config_entry("session.force_spinning_stop", "1")

    def embed(batch: NDArray[Any]) -> Floats:
        return np.asarray(session.run(None, {"batch": batch})[0])

    try:
        with warnings.catch_warnings(action="ignore"):
            # By tracing, which takes a tenth of the time of `torch.export`.
            names: dict[str, Any] = {"input_names": ["batch"], "dynamic_axes": {"batch": [0]}}
            torch.onnx.export(network, (torch.tensor(sample[:2]),), file, dynamo=False, **names)  # type: ignore[arg-type]
        session = onnxruntime.InferenceSession(file.getvalue(), options, ["CPUExecutionProvider"])
        # A trace may have fixed the batch's size, or a branch that its rows took.
        found = np.concatenate([embed(sample[:1]), embed(sample[1:])])
        np.testing.assert_allclose(found, expected, rtol=0, atol=_TOLERANCE * expected.std())
    except Exception as error:  # Tracing runs the network's own code, which may raise anything.
        logger.info(
            "The features are computed in torch, not ONNX Runtime: %s", type(error).__name__
        )
        return None
    return embed


class _SmallMapConvolution(nn.Module):
    """On a 2 x 2 map, five of a 3 x 3 kernel's nine taps meet padding. A matrix leaves them out."""

    def __init__(self, convolution: nn.Conv2d) -> None:
        super().__init__()
        self.convolution = convolution
        self._matrix: Tensor | None = None

    def forward(self, maps: Tensor) -> Tensor:
        if maps.shape[2:] != (2, 2):
            result: Tensor = self.convolution(maps)
            return result
        if self._matrix is None:
            kernel = self.convolution.weight.permute(0, 2, 3, 1)
            taps = [
                kernel[:, 1 - y : 3 - y, 1 - x : 3 - x].flatten(1) for y in (0, 1) for x in (0, 1)
            ]
            self._matrix = torch.cat(taps)
        bias = None if self.convolution.bias is None else self.convolution.bias.repeat(4)
        outputs = linear(maps.permute(0, 2, 3, 1).flatten(1), self._matrix, bias)
        return outputs.view(-1, 2, 2, self.convolution.out_channels).permute(0, 3, 1, 2)


def for_inference(backbone: nn.Module) -> nn.Module:
    """Folds batch norms into convolutions. The features differ by float32 rounding only."""
    network = deepcopy(backbone).eval().requires_grad_(False)
    # Tracing runs the network's own code, which may raise anything. It then stays as it is.
    pairs: list[tuple[str, str]] = []
    with suppress(Exception):
        pairs = _convolutions_with_norms(network)
    for convolution, norm in pairs:
        layers: list[Any] = [network.get_submodule(name) for name in (convolution, norm)]
        network.set_submodule(convolution, fuse_conv_bn_eval(*layers))
        network.set_submodule(norm, nn.Identity())
    for name, layer in list(network.named_modules()):
        if type(layer) is nn.Conv2d:
            layer.to(memory_format=torch.channels_last)
            shape = (layer.kernel_size, layer.stride, layer.padding, layer.dilation, layer.groups)
            if shape == ((3, 3), (1, 1), (1, 1), (1, 1), 1) and layer.padding_mode == "zeros":
                network.set_submodule(name, _SmallMapConvolution(layer))
    return network


def _convolutions_with_norms(network: nn.Module) -> list[tuple[str, str]]:
    """The names of each convolution and the batch norm that can be folded into it."""
    calls = [node for node in fx.Tracer().trace(network).nodes if node.op == "call_module"]
    counts = Counter(node.target for node in calls)
    kinds = {n: type(network.get_submodule(str(n.target))) for n in calls if counts[n.target] == 1}
    return [
        (str(node.target), str(reader.target))
        for node, kind in kinds.items()
        if kind is nn.Conv2d and len(node.users) == 1
        for reader in node.users
        if kinds.get(reader) is nn.BatchNorm2d
    ]
