"""How an upright RGB image becomes the square that a network takes."""

from dataclasses import dataclass

from PIL import Image

from fairhead.backbones.architecture import Interpolation
from fairhead.modalities.image.grey_range import GreyRange

MOST_RESIZED_PIXELS = 2**25
_BATCH_PIXELS = 128 * 64 * 64


@dataclass(frozen=True)
class ResizeAndCrop:
    """torchvision's `Resize(resize, interpolation)` and `CenterCrop(size)`, to the pixel."""

    size: int
    resize: tuple[int, ...] = ()
    interpolation: Interpolation = "bicubic"
    grey_range: GreyRange | None = None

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
        return width, height, round((width - self.size) / 2), round((height - self.size) / 2)

    def apply(self, image: Image.Image) -> Image.Image:
        width, height, left, top = self._placement(image.size)
        if image.size == (width, height) == (self.size, self.size):
            return image
        right, bottom = left + self.size, top + self.size
        resampling = Image.Resampling[self.interpolation.upper()]
        if width * height <= MOST_RESIZED_PIXELS:
            return image.resize((width, height), resampling).crop((left, top, right, bottom))
        # A thin strip would grow without bound, so only the part that stays is resized.
        across, down = image.width / width, image.height / height
        box = (
            left * across,
            top * down,
            min(right * across, image.width),
            min(bottom * down, image.height),
        )
        return image.resize((self.size, self.size), resampling, box)
