"""What it takes to build a backbone again, without torch."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeVar

T = TypeVar("T")
DataKind = Literal["table", "images"]
BlockName = Literal["input_layer", "block_1", "block_2", "block_3", "block_4", "last_layer"]
Interpolation = Literal["nearest", "bilinear", "bicubic", "lanczos"]
INNER_BLOCKS: tuple[BlockName, ...] = ("block_1", "block_2", "block_3", "block_4")


@dataclass(frozen=True)
class Architecture:
    name: str
    input_width: int | None = None
    hidden: tuple[int, ...] = ()
    image_size: int | None = None
    resize: tuple[int, ...] = ()
    """Before the crop: the shorter side, or height and width. By default, `image_size`."""
    interpolation: Interpolation = "bicubic"
    transform_input: bool = False
    """A setting of torchvision's GoogLeNet and Inception."""
    grey_range: tuple[float, float] | None = None
    """The values that are black and white in images of over 8 bits. By default, 16-bit ones."""


def name_blocks(layers: Sequence[T]) -> dict[BlockName, Sequence[T]]:
    """Names the first layer, and deals the others evenly into at most four blocks."""
    if not layers:
        return {}
    inner = layers[1:]
    count = min(len(INNER_BLOCKS), len(inner))
    edges = [index * len(inner) // max(count, 1) for index in range(count + 1)]
    blocks = {INNER_BLOCKS[i]: inner[edges[i] : edges[i + 1]] for i in range(count)}
    return {"input_layer": layers[:1], **blocks}
