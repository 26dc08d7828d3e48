"""Decodes images to square RGB arrays, the same way for training and for prediction."""

import io
import struct
import sys
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from fairhead.backbones.framing import Framing
from fairhead.errors import InputError

Pixels = NDArray[np.uint8]
ImageLike = Image.Image | bytes | Path | str | Pixels

# Pillow's other formats include EPS, which it hands to Ghostscript.
FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM")
DECODE_ERRORS = (
    OSError,
    ValueError,
    SyntaxError,
    EOFError,
    TypeError,
    OverflowError,
    struct.error,
    Image.DecompressionBombError,
)


def decode_image(image: ImageLike, framing: Framing) -> Pixels:
    try:
        return decode(image, framing)
    except DECODE_ERRORS as error:
        name = repr(Path(image).name) if isinstance(image, str | Path) else "that was passed"
        raise unreadable(name) from error


def unreadable(name: str) -> InputError:
    return InputError(
        "unreadable_image",
        f"The image {name} cannot be read: it is missing, damaged, too large or of another kind.",
        hint=f"Use a file in one of {', '.join(FORMATS)}, or a uint8 array of height x width x 3.",
    )


def decode(image: ImageLike, framing: Framing, max_pixels: int = sys.maxsize) -> Pixels:
    """Raises one of `DECODE_ERRORS` for what it cannot read."""
    if isinstance(image, Image.Image):
        return _square(ImageOps.exif_transpose(image), framing)
    if isinstance(image, np.ndarray):
        grey = image.ndim == 2 or (image.ndim == 3 and image.shape[2] == 1)
        colour = image.ndim == 3 and image.shape[2] in (3, 4)
        if image.dtype != np.uint8 or not (grey or colour):
            raise ValueError("not an image array")
        return _square(Image.fromarray(image.reshape(image.shape[:2]) if grey else image), framing)
    if not isinstance(image, bytes | str | Path):
        raise ValueError("not an image")
    file = io.BytesIO(image) if isinstance(image, bytes) else image
    with Image.open(file, formats=FORMATS) as opened:
        if opened.width * opened.height > max_pixels:
            raise Image.DecompressionBombError("too many pixels")
        ImageOps.exif_transpose(opened, in_place=True)
        return _square(opened, framing)


def _square(image: Image.Image, framing: Framing) -> Pixels:
    if not (image.width and image.height):
        raise ValueError("no pixels")
    return np.array(framing.apply(_rgb(image)), dtype=np.uint8)


def _rgb(image: Image.Image) -> Image.Image:
    if image.mode == "F":
        raise ValueError("floating-point pixels have no agreed range")
    if image.mode.startswith("I"):
        # Pillow's own conversion clips at 255, which turns a 16-bit image white.
        image = Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")
