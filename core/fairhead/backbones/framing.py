"""How an upright RGB image becomes the square that a network takes."""

from dataclasses import dataclass

from PIL import Image, ImageOps

from fairhead.backbones.architecture import Architecture


@dataclass(frozen=True)
class Framing:
    size: int

    @classmethod
    def of(cls, architecture: Architecture) -> "Framing | None":
        """None for a network that takes tables."""
        return None if architecture.image_size is None else cls(architecture.image_size)

    def apply(self, image: Image.Image) -> Image.Image:
        """Resizes the shorter side to `size`, and crops the centre."""
        square = (self.size, self.size)
        if image.size == square:
            return image
        return ImageOps.fit(image, square, Image.Resampling.BICUBIC)
