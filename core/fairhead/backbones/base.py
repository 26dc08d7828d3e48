"""The interface between a network's body and everything that uses it."""

from abc import ABC, abstractmethod
from pathlib import Path
from pkgutil import resolve_name

from torch import nn

from fairhead.backbones.families import family_of
from fairhead.backbones.vision.published import find_published
from fairhead.training.architecture import Architecture, BlockName


class Backbone(nn.Module, ABC):
    """Maps a batch of encoded rows, or of uint8 [row, y, x, RGB] images, to [row, `width`]."""

    width: int

    def __init__(self, architecture: Architecture, published: Path | None) -> None:
        """`published` is a safetensors file of pretrained weights to start from."""
        super().__init__()
        self.architecture = architecture

    @abstractmethod
    def blocks(self) -> dict[BlockName, list[nn.Parameter]]:
        """Every parameter, by the block that surgical tuning knows it under."""


def build_backbone(
    architecture: Architecture, *, pretrained: bool = False, folder: Path | None = None
) -> Backbone:
    """Pretrained weights come from `folder` or, without one, from the model hub."""
    published = find_published(architecture.name, folder) if pretrained else None
    builder: type[Backbone] = resolve_name(family_of(architecture.name).builder)
    return builder(architecture, published).eval()
