"""A copy of a backbone that gives the same float32 features faster, and cannot be trained."""

from collections import Counter
from contextlib import suppress
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.nn.functional import linear
from torch.nn.utils.fusion import fuse_conv_bn_eval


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
        return outputs.view(len(maps), 2, 2, -1).permute(0, 3, 1, 2)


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
