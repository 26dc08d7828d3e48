"""How an upright RGB image becomes the square that a network takes."""

from dataclasses import dataclass
from importlib import import_module
from typing import Self

from PIL import Image

from fairhead.backbones.architecture import Architecture, Interpolation

MOST_RESIZED_PIXELS = 2**25
_BATCH_PIXELS = 128 * 64 * 64


@dataclass(frozen=True)
class ResizeAndCrop:
    """torchvision's `Resize(resize, interpolation)` and `CenterCrop(size)`, to the pixel."""

    size: int
    resize: tuple[int, ...] = ()
    interpolation: Interpolation = "bicubic"
    grey_range: tuple[float, float] | None = None
    on_tensors: bool = False
    """As `transformers` does it: in torch, which rounds otherwise, with the crop rounded down."""

    @classmethod
    def of(cls, network: Architecture) -> Self:
        size, sides = network.image_size or 0, network.resize
        return cls(size, sides, network.interpolation, network.grey_range, network.resizes_tensors)

    @property
    def batch_rows(self) -> int:
        """How many images suit one forward pass on a CPU."""
        return max(8, _BATCH_PIXELS // self.size**2)

    @property
    def sides(self) -> tuple[int, ...]:
        """What an image is resized to: its shorter side, or its height and width."""
        return self.resize or (self.size,)

    def _placement(self, image_size: tuple[int, int]) -> tuple[int, int, int, int]:
        """The width and height that an image is resized to, then the crop's left and top."""
        if len(self.sides) == 2:
            height, width = self.sides
        else:
            width, height = (self.sides[0] * side // min(image_size) for side in image_size)
        left, top = ((side - self.size) / 2 for side in (width, height))
        if self.on_tensors:
            return width, height, int(left), int(top)
        return width, height, round(left), round(top)

    def apply(self, image: Image.Image) -> Image.Image:
        width, height, left, top = self._placement(image.size)
        if image.size == (width, height) == (self.size, self.size):
            return image
        right, bottom = left + self.size, top + self.size
        resampling = Image.Resampling[self.interpolation.upper()]
        if width * height <= MOST_RESIZED_PIXELS:
            resize = _resize_in_torch if self.on_tensors else Image.Image.resize
            return resize(image, (width, height), resampling).crop((left, top, right, bottom))
        # A thin strip would grow without bound, so only the part that stays is resized.
        across, down = image.width / width, image.height / height
        box = (
            left * across,
            top * down,
            min(right * across, image.width),
            min(bottom * down, image.height),
        )
        return image.resize((self.size, self.size), resampling, box)


def _resize_in_torch(
    image: Image.Image, size: tuple[int, int], resampling: Image.Resampling
) -> Image.Image:
    """The API loads this module, and must not load torch."""
    transforms = import_module("torchvision.transforms.v2.functional")
    resized = transforms.resize(transforms.pil_to_tensor(image), size[::-1], int(resampling))
    return Image.fromarray(resized.permute(1, 2, 0).numpy())
