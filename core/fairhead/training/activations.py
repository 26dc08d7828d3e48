"""Trains the top of a network on what its frozen layers gave once, kept in a mapped file."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from fairhead.arrays import Floats, Ints
from fairhead.backbones.base import Backbone
from fairhead.progress import Meter
from fairhead.training.frozen_part import cut_below_moving
from fairhead.training.inputs import Inputs, write_rows
from fairhead.training.network import Network, embed_batch, weight_arrays

MOST_BYTES = 16 * 2**30


class _Top(nn.Module):
    def __init__(self, layers: nn.Module, width: int) -> None:
        super().__init__()
        self.layers, self.width = layers, width

    def forward(self, values: Tensor) -> Tensor:
        """Takes them in the precision and the layout that the layers below would have given."""
        if torch.is_autocast_enabled(values.device.type):
            values = values.bfloat16()
        if values.ndim == 4:
            values = values.contiguous(memory_format=torch.channels_last)
        features: Tensor = self.layers(values)
        return features


def above_frozen(
    network: Network, inputs: Inputs, rows: Ints, name: Callable[..., Path], meter: Meter
) -> tuple[Network, Inputs] | None:
    """A network that shares the moving layers, and its inputs for these `rows`.

    `name` gives a cache's path for all that it is passed.
    """
    if all(parameter.requires_grad for parameter in network.parameters()):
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
        write_rows(path, replace(inputs, count=len(rows)), shape, np.float32, compute, meter)
    stored = np.load(path, mmap_mode="r")
    with runtime.seeded(0):
        top = Network(cast(Backbone, _Top(cut.above, network.backbone.width)), 1, runtime)
    top.last_layer = network.last_layer
    return top, replace(inputs, read=lambda batch: stored[np.searchsorted(rows, batch)])
