"""The one scale by which a model turns pixels of more than 8 bits into 256 levels."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps

from fairhead.common.arrays import Floats
from fairhead.common.errors import Notice

GreyRange = tuple[float, float]
"""The pixel values that become black and white."""

SIXTEEN_BITS: GreyRange = (0.0, 65536.0)
"""For a model that keeps no range. It applies to integers only."""
EIGHT_BIT_IMAGE = (np.nan, np.nan, 0.0)
"""An image's extent is its least value, its largest, and 1 if they are floats."""
_DARK = 1 / 8
"""An image that stays within this share of the range is nearly black."""


def deep_values(image: Any) -> NDArray[Any] | None:
    """The upright values of an image with more than 8 bits a channel."""
    if image.mode[0] in "IF":
        values = np.asarray(ImageOps.exif_transpose(image))
        # Pillow holds a TIFF's unsigned 32-bit integers as signed ones.
        is_unsigned = (
            image.format == "TIFF" and image.tag_v2.get(ExifTags.Base.SampleFormat, (1,))[0] == 1
        )
        return values.view(np.uint32) if is_unsigned and image.mode == "I" else values
    if not re.search(r"'RGB[AX]?;16[BLN]'", str(getattr(image, "tile", ())[:1])):
        return None
    # Pillow keeps only the high byte of 16-bit colour. The other byte order gives the low one.
    high, low = (np.asarray(_decoded(image, swap))[..., :3] for swap in (False, True))
    return np.asarray(high.astype(np.uint16) << 8 | low)


def _decoded(opened: Any, swap_bytes: bool) -> Image.Image:
    image: Any = Image.open(opened.fp, formats=[opened.format])
    for place, tile in enumerate(image.tile if swap_bytes else ()):
        mode, *rest = [tile.args] if isinstance(tile.args, str) else tile.args
        mode = mode[:-1] + ("L" if mode.endswith("B") else "B")
        image.tile[place] = tile._replace(args=(mode, *rest) if rest else mode)
    return ImageOps.exif_transpose(image)


def choose_grey_range(extents: Floats) -> GreyRange | None:
    """From 0 to the next power of two, which is the bit depth, unless that wastes most levels."""
    deep = _deep(extents)
    if not len(deep):
        return None
    least, most = float(deep[:, 0].min()), float(deep[:, 1].max())
    white = float(2 ** np.ceil(np.log2(most))) if most > 0 else 1.0
    if most > least and (least < 0 or most - least < white / 4):
        return least, most
    return None if (0, white) == SIXTEEN_BITS and not deep[:, 2].any() else (0.0, white)


def to_levels(values: NDArray[Any], grey_range: GreyRange | None) -> NDArray[np.uint8]:
    black, white = grey_range or SIXTEEN_BITS
    levels = (values.astype(np.float64) - black) * (256 / (white - black))
    return np.asarray(levels.clip(0, 255), dtype=np.uint8)


def grey_range_warnings(extents: Floats, grey_range: GreyRange | None) -> list[Notice]:
    """If the range turns at least half of the deep images nearly black, or cuts them off."""
    deep, (black, white) = _deep(extents), grey_range or SIXTEEN_BITS
    lows, highs = ((deep[:, :2] - black) / (white - black)).T
    faults = {"nearly black": highs < _DARK, "cut off": (highs > 1 + _DARK) | (lows < -_DARK)}
    return [
        Notice(
            "pixel_range_mismatch",
            f"{hit.sum():,} of {len(extents):,} images are read {fault}. Their values lie between "
            f"{deep[hit, 0].min():,.6g} and {deep[hit, 1].max():,.6g}, but the model takes "
            f"{black:,.6g} for black and {white:,.6g} for white. Give every image the scale that "
            "the model was trained on, or convert them all to 8 bits.",
        )
        for fault, hit in faults.items()
        if hit.any() and hit.mean() >= 0.5
    ]


def _deep(extents: Floats) -> Floats:
    deep: Floats = extents[~np.isnan(extents[:, 0])]
    return deep
