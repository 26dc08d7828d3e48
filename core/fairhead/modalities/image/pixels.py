"""Decodes images to square RGB arrays, the same way for training and for prediction."""

import io
import struct
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from fairhead.backbones.vision.resizing import ResizeAndCrop
from fairhead.common.errors import InputError
from fairhead.modalities.image.grey_range import EIGHT_BIT_IMAGE, deep_values, to_levels
from fairhead.modalities.image.pixel_limit import pillow_allowing

Pixels = NDArray[np.uint8]
ImageLike = Image.Image | bytes | Path | str | NDArray[Any]

# Pillow's other formats include EPS, which it hands to Ghostscript.
FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM")
_GREY_ARRAYS = ("uint8", "uint16", "int16", "int32", "float32")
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


class UnscaledPixelsError(ValueError):
    """The image holds floats that cannot be turned into levels of grey."""


UNSCALED = "has floating-point pixels that are not finite, or that the model has no scale for"


def decode_image(image: ImageLike, resizing: ResizeAndCrop) -> Pixels:
    try:
        return decode(image, resizing)
    except DECODE_ERRORS as error:
        name = repr(Path(image).name) if isinstance(image, str | Path) else "that was passed"
        is_unscaled = isinstance(error, UnscaledPixelsError)
        cause = UNSCALED if is_unscaled else "is missing, damaged, too large or of another kind"
        raise InputError(
            "unreadable_image",
            f"The image {name} cannot be read: it {cause}.",
            hint=f"Use a file in one of {', '.join(FORMATS)}, or a uint8 array of height x width "
            "x 3.",
        ) from error


def decode(image: ImageLike, resizing: ResizeAndCrop, max_pixels: int | None = None) -> Pixels:
    """Raises one of `DECODE_ERRORS` for what it cannot read."""
    with _open(image, max_pixels) as opened:
        values = deep_values(opened)
        if values is None:
            upright = ImageOps.exif_transpose(opened)
        elif values.dtype.kind == "f" and not (resizing.grey_range and np.isfinite(values).all()):
            raise UnscaledPixelsError
        else:
            upright = Image.fromarray(to_levels(values, resizing.grey_range))
            if opened.mode == "RGBA":
                upright.putalpha(ImageOps.exif_transpose(opened).getchannel("A"))
        if upright.has_transparency_data:
            white = Image.new("RGBA", upright.size, "white")
            upright = Image.alpha_composite(white, upright.convert("RGBA"))
        rgb = upright if upright.mode == "RGB" else upright.convert("RGB")
        return np.array(resizing.apply(rgb), dtype=np.uint8)


def extent(image: ImageLike, max_pixels: int | None = None) -> tuple[float, float, float]:
    """What `choose_grey_range` needs to know of an image. It decodes only those of over 8 bits."""
    with suppress(*DECODE_ERRORS), _open(image, max_pixels) as opened:
        if (values := deep_values(opened)) is not None and np.isfinite(values).all():
            return values.min(), values.max(), values.dtype.kind == "f"
    return EIGHT_BIT_IMAGE


@contextmanager
def _open(image: ImageLike, max_pixels: int | None) -> Iterator[Image.Image]:
    if isinstance(image, np.ndarray) and image.ndim in (2, 3):
        is_grey = image.shape[2:] in ((), (1,))
        if image.dtype.name in _GREY_ARRAYS if is_grey else image.shape[2] in (3, 4):
            image = Image.fromarray(image.reshape(image.shape[:2]) if is_grey else image)
    if not isinstance(image, Image.Image | bytes | str | Path):
        raise ValueError("not an image")
    file: Any = io.BytesIO(image) if isinstance(image, bytes) else image
    is_open = isinstance(file, Image.Image)
    with (
        pillow_allowing(max_pixels),
        nullcontext(file) if is_open else Image.open(file, formats=FORMATS) as opened,
    ):
        if not (opened.width and opened.height):
            raise ValueError("no pixels")
        if max_pixels and opened.width * opened.height > max_pixels:
            raise Image.DecompressionBombError("too many pixels")
        yield opened
