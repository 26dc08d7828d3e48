"""The multilayer perceptron for tables."""

from __future__ import annotations

import warnings
from copy import deepcopy
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
import safetensors.numpy
import torch
from torch import Tensor, nn

from fairhead.backbones.architecture import Architecture, BlockName, name_blocks
from fairhead.backbones.base import ExportRequest
from fairhead.backbones.network import NetworkBackbone
from fairhead.common.arrays import Floats
from fairhead.heads.linear import Head, to_outputs

if TYPE_CHECKING:
    from fairhead.common.onnx_graph import Graph


class Mlp(NetworkBackbone):
    """ReLU layers. With none at all it passes the encoded row on, which is the backbone `none`."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__(architecture)
        if architecture.input_width is None:
            raise ValueError("an MLP needs an input width")
        widths = [architecture.input_width, *architecture.hidden]
        self.layers = nn.ModuleList(nn.Linear(*shape) for shape in pairwise(widths))
        self.width = widths[-1]

    def forward(self, rows: Tensor) -> Tensor:
        for layer in self.layers:
            rows = layer(rows).relu()
        return rows

    def blocks(self) -> dict[BlockName, list[nn.Parameter]]:
        return {
            name: [parameter for layer in layers for parameter in layer.parameters()]
            for name, layers in name_blocks(list(self.layers)).items()
        }

    def sample_inputs(self, count: int) -> Tensor:
        return torch.ones(count, self.architecture.input_width or 0)

    def explain(self, batch: Floats, weights: Floats, reference: Floats | None) -> Floats:
        """By DeepLIFT, whose shares sum to the change from `reference` with no sampling error."""
        from captum.attr import DeepLift

        # DeepLIFT hooks into ReLU modules. In float64, a row's result does not depend on its batch.
        hidden = [each for layer in deepcopy(self.layers) for each in (layer, nn.ReLU())]
        last = nn.Linear(self.width, 1, bias=False, device="meta")
        last.weight = nn.Parameter(torch.tensor(weights[None]))
        network = nn.Sequential(*hidden, last).to("cpu", torch.float64)
        rows = torch.tensor(batch, dtype=torch.float64, requires_grad=True)
        with warnings.catch_warnings(action="ignore"):
            shares = DeepLift(network).attribute(rows, torch.tensor(reference).expand_as(rows), 0)
        return np.asarray(shares.detach())

    def add_to_graph(self, graph: Graph, inputs: str) -> str:
        """By hand, since tracing takes seconds."""
        for layer in self._arrays():
            inputs = graph.node(
                "Relu", graph.node("Gemm", inputs, layer.weight, layer.bias, transB=1)
            )
        return inputs

    def describe(self, format: str) -> dict[str, Any]:
        return {} if format == "onnx" else {"hidden": self.architecture.hidden}

    def export(self, request: ExportRequest) -> bytes:
        """With the keys of a `Linear` or, with a ReLU after each but the last, a `Sequential`."""
        first, *others = [*self._arrays(), to_outputs(request.head, request.outputs)]
        if request.scaling is not None:
            shift, scale = request.scaling
            weight = (first.weight / scale).astype(np.float32)
            first = Head(weight, first.bias - weight @ shift)
        tensors: dict[str, Floats] = {}
        for index, layer in enumerate([first, *others]):
            prefix = f"{2 * index}." if others else ""
            tensors |= {f"{prefix}weight": layer.weight, f"{prefix}bias": layer.bias}
        return safetensors.numpy.save(tensors, request.metadata)

    def _arrays(self) -> list[Head]:
        return [Head(*(p.numpy(force=True) for p in layer.parameters())) for layer in self.layers]
