"""What the backbones for images have in common."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from fairhead.backbones.architecture import TORCHVISION_PREFIX, Origin
from fairhead.backbones.base import ExportRequest
from fairhead.backbones.network import NetworkBackbone
from fairhead.backbones.state_dicts import as_uploaded, fit_into, last_layer_tensors
from fairhead.common.arrays import Floats
from fairhead.common.errors import InputError, Notice
from fairhead.heads.linear import Head
from fairhead.training.network import weights_of


class ImageBackbone(NetworkBackbone):
    """A library's classifier without its last layer, which takes uint8 [row, y, x, RGB] images."""

    model: Any
    mean: Tensor
    deviation: Tensor

    def adopt(self, model: Any) -> None:
        self.model = model
        self.to(memory_format=torch.channels_last)
        # Weights trained here see pixels in [-1, 1], as in Mao et al.
        self.scale_pixels([0.5] * 3, [0.5] * 3)
        try:
            with torch.no_grad():
                self.width = int(self.eval()(self.sample_inputs(1)).shape[1])
        except (AssertionError, RuntimeError, ValueError) as error:
            name, size = self.architecture.name, self.architecture.image_size
            raise InputError(
                "backbone_mismatch",
                f"{name!r} cannot take images of {size} pixels: {error}",
                field="backbone.image_size",
            ) from error

    def scale_pixels(self, mean: Sequence[float], deviation: Sequence[float]) -> None:
        """Takes what `Normalize` takes, which is for pixels from 0 to 1."""
        self.register_buffer("mean", 255 * torch.tensor(mean).view(3, 1, 1))
        self.register_buffer("deviation", 255 * torch.tensor(deviation).view(3, 1, 1))

    def scaled(self, images: Tensor) -> Tensor:
        return (images.permute(0, 3, 1, 2) - self.mean) / self.deviation

    def forward(self, images: Tensor) -> Tensor:
        features: Tensor = self.model(self.scaled(images))
        return features

    def sample_inputs(self, count: int) -> Tensor:
        size, generator = self.architecture.image_size or 0, torch.Generator().manual_seed(0)
        images = torch.randint(256, (count, size, size, 3), generator=generator, dtype=torch.uint8)
        return images.to(self.mean.device)

    @abstractmethod
    def last_layers(self) -> dict[str, torch.nn.Module]:
        """By name, the layers that the library's whole classifier puts on these features.

        A distilled network averages two. Empty if the classifier ends in anything else.
        """

    def describe(self, format: str) -> dict[str, Any]:
        """In the words of a `ModelDescription`."""
        name = self.architecture.name
        mean, std = (
            [round(value / 255, 7) for value in buffer.flatten().tolist()]
            for buffer in (self.mean, self.deviation)
        )
        return {
            "library": "torchvision" if name.startswith(TORCHVISION_PREFIX) else "timm",
            "architecture": name.removeprefix(TORCHVISION_PREFIX),
            "mean": mean,
            "std": std,
            "transform_input": self.architecture.transform_input,
        }

    def export(self, request: ExportRequest) -> bytes:
        """The state dict as the team's network came, or else as its library builds it."""
        head, outputs, tensors = request.head, request.outputs, weights_of(self.model)
        if request.origin is not None:
            tensors = as_uploaded(tensors | self.spare, head, request.origin, outputs)
            return safetensors.torch.save(tensors, request.metadata)
        layers = self.last_layers()
        if not layers or any(layer.bias is None for layer in layers.values()):
            raise InputError(
                "export_unsupported",
                f"{self.architecture.name!r} does not end in a plain linear layer with a bias, so "
                "its own class cannot hold this model's head.",
                field="format",
                hint="Export it as ONNX, or use the bundle.",
            )
        for name, layer in layers.items():
            tensors |= last_layer_tensors(head, name, outputs, isinstance(layer, nn.Conv2d))
        return safetensors.torch.save(tensors, request.metadata)

    def tensors_as_uploaded(self, head: Head, origin: Origin | None) -> dict[str, Tensor]:
        if origin is None:
            return self.tensors(head)
        return as_uploaded(weights_of(self.model) | self.spare, head, origin, origin.outputs)

    def storable_head(
        self, head: Head, origin: Origin | None, sample: Callable[[], Floats]
    ) -> tuple[Head, list[Notice]]:
        return (head, []) if origin is None else fit_into(origin, head, sample)
