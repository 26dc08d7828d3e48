"""What the backbones for images have in common."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from fairhead.backbones.base import Backbone
from fairhead.common.errors import InputError


class ImageBackbone(Backbone):
    """A library's classifier without its last layer, behind its own pixel scaling."""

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
                self.width = int(self.eval()(self.sample_images(1)).shape[1])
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

    def sample_images(self, count: int) -> Tensor:
        size, generator = self.architecture.image_size or 0, torch.Generator().manual_seed(0)
        images = torch.randint(256, (count, size, size, 3), generator=generator, dtype=torch.uint8)
        return images.to(self.mean.device)

    @abstractmethod
    def last_layers(self) -> dict[str, torch.nn.Module]:
        """By name, the layers that the library's whole classifier puts on these features.

        A distilled network averages two. Empty if the classifier ends in anything else.
        """
