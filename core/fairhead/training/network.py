"""A backbone with a last layer, and running one over rows."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from fairhead.common.arrays import Floats
from fairhead.heads.linear import Head
from fairhead.training.runtime import Batch, Runtime, sound_gradients


class FeatureExtractor(nn.Module):
    """A network without its last layer. It maps a batch of inputs to [row, `width`]."""

    width: int
    architecture: Any
    """With the weights, all that decides the features."""


class Network(nn.Module):
    def __init__(
        self,
        backbone: FeatureExtractor,
        class_count: int,
        runtime: Runtime,
        head: Head | None = None,
    ) -> None:
        super().__init__()
        self.backbone = backbone
        self.last_layer = nn.Linear(backbone.width, class_count)
        self.runtime = runtime
        if head is not None:
            weights = {"weight": torch.tensor(head.weight), "bias": torch.tensor(head.bias)}
            self.last_layer.load_state_dict(weights)
        self.to(runtime.device)

    def forward(self, batch: Tensor) -> Tensor:
        with self.runtime.autocast(), sound_gradients(self.runtime):
            features = self.backbone(batch)
        logits: Tensor = self.last_layer(features.float())
        return logits

    def head(self) -> Head:
        layer = self.last_layer
        return Head(layer.weight.numpy(force=True).copy(), layer.bias.numpy(force=True).copy())

    def move_only(self, parameters: Iterable[nn.Parameter]) -> None:
        self.requires_grad_(False)
        for parameter in parameters:
            parameter.requires_grad_(True)

    def train(self, mode: bool = True) -> "Network":
        """Frozen layers keep their batch-norm statistics as well as their weights."""
        super().train(mode)
        for module in self.modules():
            own = list(module.parameters(recurse=False))
            if own and not any(parameter.requires_grad for parameter in own):
                module.training = False
        return self


@torch.no_grad()
def embed_batch(backbone: nn.Module, batch: Batch, runtime: Runtime) -> Floats:
    try:
        with runtime.numerics(), runtime.autocast():
            features: Floats = backbone(runtime.tensor(batch)).float().cpu().numpy()
        return features
    except torch.OutOfMemoryError:
        if len(batch) == 1:
            raise
    # Out here, because the error holds on to the failed pass's tensors.
    halves = batch[: len(batch) // 2], batch[len(batch) // 2 :]
    return np.concatenate([embed_batch(backbone, half, runtime) for half in halves])


def weights_of(module: nn.Module) -> dict[str, Tensor]:
    """A copy of the weights and buffers, as safetensors can store them."""
    return {
        name: tensor.to("cpu", memory_format=torch.contiguous_format, copy=True)
        for name, tensor in module.state_dict().items()
    }


def weight_arrays(module: nn.Module) -> dict[str, NDArray[np.generic]]:
    return {name: tensor.numpy() for name, tensor in weights_of(module).items()}
