from typing import Any

import timm
import torch
from timm.models import group_parameters
from torch import Tensor, nn

from fairhead.backbones.architecture import Architecture, BlockName, name_blocks
from fairhead.backbones.base import Backbone
from fairhead.errors import InputError


class TimmBackbone(Backbone):
    """A timm model without its classifier, behind its own pixel scaling."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, architecture: Architecture, pretrained: bool) -> None:
        super().__init__(architecture, pretrained)
        name, size = architecture.name, architecture.image_size or 0
        try:
            config = timm.get_pretrained_cfg(name)
            sized: dict[str, Any] = {"img_size": size} if config and config.fixed_input_size else {}
            self.model: Any = timm.create_model(name, pretrained, num_classes=0, **sized)
        except (AssertionError, RuntimeError) as error:
            raise InputError(
                "backbone_unavailable", f"timm cannot build {name!r}: {error}", field="backbone"
            ) from error
        self.to(memory_format=torch.channels_last)
        # Weights trained here see pixels in [-1, 1], as in Mao et al.
        scaling: Any = (
            self.model.pretrained_cfg if pretrained else {"mean": [0.5] * 3, "std": [0.5] * 3}
        )
        self.register_buffer("mean", 255 * torch.tensor(scaling["mean"]).view(3, 1, 1))
        self.register_buffer("deviation", 255 * torch.tensor(scaling["std"]).view(3, 1, 1))
        self.width = self._measure_width(size)

    def forward(self, images: Tensor) -> Tensor:
        pixels = images.permute(0, 3, 1, 2)
        features: Tensor = self.model((pixels - self.mean) / self.deviation)
        return features

    def blocks(self) -> dict[BlockName, list[nn.Parameter]]:
        matcher = self.model.group_matcher(coarse=True)
        layers = group_parameters(self.model, matcher)
        return {
            name: [self.model.get_parameter(member) for layer in block for member in layer]
            for name, block in name_blocks([layers[depth] for depth in sorted(layers)]).items()
        }

    @torch.no_grad()
    def _measure_width(self, size: int) -> int:
        try:
            return int(self.eval()(torch.zeros(1, size, size, 3, dtype=torch.uint8)).shape[1])
        except (AssertionError, RuntimeError) as error:
            raise InputError(
                "backbone_mismatch",
                f"{self.architecture.name!r} cannot take images of {size} pixels: {error}",
                field="backbone.image_size",
            ) from error
