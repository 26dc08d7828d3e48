"""Runs a network's frozen layers once, and trains the layers above them on the stored result."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from operator import attrgetter
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, fx, nn

from fairhead.common.arrays import Floats, Ints
from fairhead.common.progress import ProgressReporter
from fairhead.training.inputs import Inputs, write_rows
from fairhead.training.network import FeatureExtractor, Network, embed_batch, weight_arrays

MOST_BYTES = 16 * 2**30


@dataclass(frozen=True)
class Cut:
    """A backbone split into a frozen lower part and a trained upper part, sharing its layers."""

    below: nn.Module
    above: nn.Module


class _Tracer(fx.Tracer):
    def is_leaf_module(self, module: nn.Module, name: str) -> bool:
        """Looks only into modules that hold both frozen and moving layers."""
        kinds = {parameter.requires_grad for parameter in module.parameters()}
        return len(kinds) < 2 or super().is_leaf_module(module, name)


def cut_below_moving(backbone: nn.Module, sample: Tensor) -> Cut | None:
    """Splits below the first trainable layer, or returns None if no single tensor crosses there."""
    try:
        nodes = list(_Tracer().trace(backbone.eval()).nodes)
    except Exception:  # Tracing runs the network's own code, which may raise anything.
        return None
    moving = (index for index, node in enumerate(nodes) if True in _weights_of(backbone, node))
    # Back to a place where only one value crosses: the start of a residual block, say.
    for end in range(next(moving, len(nodes) - 1), 1, -1):
        earlier = set(nodes[:end])
        crossing = [node for node in nodes[:end] if not earlier.issuperset(node.users)]
        if len(crossing) == 1 and any(_weights_of(backbone, node) for node in earlier):
            below = _part(backbone, nodes[0], nodes[1:end], crossing[0])
            above = _part(backbone, crossing[0], nodes[end:-1], nodes[-1].all_input_nodes[0])
            with torch.no_grad():
                handed = below(sample)
            if isinstance(handed, Tensor) and handed.shape[:1] == sample.shape[:1]:
                return Cut(below, above)
    return None


def _weights_of(backbone: nn.Module, node: fx.Node) -> list[bool]:
    """For each weight that the node uses, whether it is trainable."""
    if node.op not in ("call_module", "get_attr"):
        return []
    target = attrgetter(str(node.target))(backbone)
    weights = target.parameters() if isinstance(target, nn.Module) else [target]
    return [weight.requires_grad for weight in weights if isinstance(weight, nn.Parameter)]


def _part(backbone: nn.Module, start: fx.Node, nodes: list[fx.Node], result: fx.Node) -> nn.Module:
    graph = fx.Graph()
    copies = {start: graph.placeholder("values")}
    for node in nodes:
        copies[node] = graph.node_copy(node, copies.__getitem__)
    graph.output(copies[result])
    return fx.GraphModule(backbone, graph)


class _Top(FeatureExtractor):
    def __init__(self, layers: nn.Module, width: int) -> None:
        super().__init__()
        self.layers, self.width = layers, width

    def forward(self, values: Tensor) -> Tensor:
        """Converts cached activations to the dtype and layout that the lower layers would give."""
        if torch.is_autocast_enabled(values.device.type):
            values = values.bfloat16()
        if values.ndim == 4:
            values = values.contiguous(memory_format=torch.channels_last)
        features: Tensor = self.layers(values)
        return features


def above_frozen(
    network: Network,
    inputs: Inputs,
    rows: Ints,
    name: Callable[..., Path],
    progress: ProgressReporter,
) -> tuple[Network, Inputs] | None:
    """The upper part as a network, and its cached inputs for `rows`. None if that is not possible.

    `name` returns a cache path that depends on all of its arguments.
    """
    if inputs.is_ragged or all(parameter.requires_grad for parameter in network.parameters()):
        return None
    runtime, rows = network.runtime, np.unique(rows)
    # Three, as no axis of a mere weight is likely to have that length.
    sample = inputs.read(np.resize(rows, 3))
    cut = cut_below_moving(network.backbone, torch.as_tensor(sample, device=runtime.device))
    if cut is None:
        return None
    shape = (len(rows), *embed_batch(cut.below, sample, runtime).shape[1:])
    if 4 * np.prod(shape) > MOST_BYTES:
        return None

    def compute(places: Ints) -> Floats:
        return embed_batch(cut.below, inputs.read(rows[places]), runtime)

    path = name(rows, weight_arrays(cut.below), shape)
    if not path.exists():
        write_rows(path, replace(inputs, count=len(rows)), shape, np.float32, compute, progress)
    stored = np.load(path, mmap_mode="r")
    with runtime.seeded(0):
        top = Network(_Top(cut.above, network.backbone.width), 1, runtime)
    top.last_layer = network.last_layer
    return top, replace(inputs, read=lambda batch: stored[np.searchsorted(rows, batch)])
