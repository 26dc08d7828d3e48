"""How an upright RGB image becomes the square that a network takes."""

from dataclasses import dataclass

from PIL import Image

from fairhead.modalities.image.grey_range import GreyRange
from fairhead.training.architecture import Architecture, Interpolation

MOST_RESIZED_PIXELS = 2**25


@dataclass(frozen=True)
class ResizeAndCrop:
    """torchvision's `Resize(resize, interpolation)` and `CenterCrop(size)`, to the pixel."""

    size: int
    resize: tuple[int, ...] = ()
    interpolation: Interpolation = "bicubic"
    grey_range: GreyRange | None = None

    @classmethod
    def of(cls, architecture: Architecture) -> "ResizeAndCrop | None":
        """None for a network that takes tables."""
        if architecture.image_size is None:
            return None
        resizing = architecture.resize, architecture.interpolation
        return cls(architecture.image_size, *resizing, architecture.grey_range)

    @property
    def sides(self) -> tuple[int, ...]:
        """What an image is resized to: its shorter side, or its height and width."""
        return self.resize or (self.size,)

    def layout(self, image_size: tuple[int, int]) -> tuple[int, int, int, int]:
        """The width and height that an image is resized to, then the crop's left and top."""
        if len(self.sides) == 2:
            height, width = self.sides
        else:
            width, height = (self.sides[0] * side // min(image_size) for side in image_size)
        return width, height, round((width - self.size) / 2), round((height - self.size) / 2)

    def apply(self, image: Image.Image) -> Image.Image:
        width, height, left, top = self.layout(image.size)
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
