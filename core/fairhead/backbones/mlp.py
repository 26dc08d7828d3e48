from itertools import pairwise
from pathlib import Path

from torch import Tensor, nn

from fairhead.backbones.base import Backbone
from fairhead.training.architecture import Architecture, BlockName, name_blocks


class Mlp(Backbone):
    """ReLU layers. With none at all it passes the encoded row on, which is the backbone `none`."""

    def __init__(self, architecture: Architecture, published: Path | None) -> None:
        super().__init__(architecture, published)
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
