"""What it takes to build a backbone again, without torch."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeVar

T = TypeVar("T")
Category = bool | int | float | str
BlockName = Literal["input_layer", "block_1", "block_2", "block_3", "block_4", "last_layer"]
Interpolation = Literal["nearest", "bilinear", "bicubic", "lanczos"]
INNER_BLOCKS: tuple[BlockName, ...] = ("block_1", "block_2", "block_3", "block_4")
TORCHVISION_PREFIX = "torchvision/"
WITH_AUXILIARY_HEADS = {"googlenet": ("aux1.", "aux2."), "inception_v3": ("AuxLogits.",)}
"""torchvision's networks that train with further heads, and how those heads' keys begin."""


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
    resizes_tensors: bool = False
    """Whether images are resized as `transformers` does it, and not by Pillow."""
    revision: str | None = None
    """The commit of a model from the hub, or a hash of an uploaded model's configuration."""


@dataclass(frozen=True)
class TreeColumn:
    """A column of the matrix that trees take."""

    name: str
    categories: Sequence[Category] | None = None
    """A pandas column's categories, in the order of their codes. Otherwise it holds numbers."""


@dataclass(frozen=True)
class Origin:
    """How a team's own model was saved, so that it can go back the same way."""

    prefix: str
    """What every key began with, such as `module.`. The names below leave it out."""
    dtypes: dict[str, str]
    """Each tensor's type, as torch names it."""
    last_layer: str
    is_convolution: bool
    """Whether the last layer is a 1 x 1 convolution, and not a `Linear`."""
    outputs: list[int]
    """Each output's index into `classes`. A single one is the log odds of its class."""
    has_new_classes: bool = False
    """Whether a job has given it other classes than it came with."""

    @property
    def has_bias(self) -> bool:
        return f"{self.last_layer}.bias" in self.dtypes


def name_blocks(layers: Sequence[T]) -> dict[BlockName, Sequence[T]]:
    """Names the first layer, and deals the others evenly into at most four blocks."""
    if not layers:
        return {}
    inner = layers[1:]
    count = min(len(INNER_BLOCKS), len(inner))
    edges = [index * len(inner) // max(count, 1) for index in range(count + 1)]
    blocks = {INNER_BLOCKS[i]: inner[edges[i] : edges[i + 1]] for i in range(count)}
    return {"input_layer": layers[:1], **blocks}
