"""Decodes images to square RGB arrays, the same way for training and for prediction."""

import io
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from fairhead.arrays import Ints
from fairhead.data.archive import Archive
from fairhead.errors import InputError

Pixels = NDArray[np.uint8]
ImageLike = Image.Image | bytes | Path | str | Pixels

# Pillow's other formats include EPS, which it hands to Ghostscript.
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM")
_DECODE_ERRORS = (OSError, ValueError, SyntaxError, Image.DecompressionBombError, EOFError)
_THREADS = min(os.cpu_count() or 1, 16)
_FILES_AT_ONCE = 16 * _THREADS


def decode_image(image: ImageLike, size: int) -> Pixels:
    """Upright and in RGB, with the shorter side resized to `size` and the centre cropped."""
    try:
        return _decode(image, size)
    except _DECODE_ERRORS as error:
        name = repr(Path(image).name) if isinstance(image, str | Path) else "that was passed"
        raise _unreadable(name) from error


class ImageSource:
    """The images of one or more zips, each given with its rows' `file_name` values."""

    def __init__(self, archives: Sequence[tuple[Path, Sequence[str]]]) -> None:
        self._files = [
            (archive, member)
            for path, file_names in archives
            for archive in [Archive(path)]
            for member in archive.find(file_names)
        ]
        self.fingerprints: NDArray[np.uint64] = np.array(
            [member.CRC << 32 | member.file_size & 0xFFFFFFFF for _, member in self._files],
            dtype=np.uint64,
        )

    def __len__(self) -> int:
        return len(self._files)

    def read(self, rows: Ints, size: int) -> Pixels:
        pixels = np.empty((len(rows), size, size, 3), dtype=np.uint8)

        def decode(files: list[tuple[int, bytes]]) -> None:
            for place, content in files:
                try:
                    pixels[place] = _decode(content, size)
                except _DECODE_ERRORS as error:
                    raise self._unreadable(rows[place]) from error

        with ThreadPoolExecutor(_THREADS) as pool:
            for start in range(0, len(rows), _FILES_AT_ONCE):
                # One thread reads: a ZipFile's count of open members is not thread-safe.
                places = range(start, min(start + _FILES_AT_ONCE, len(rows)))
                files = [(place, self._content(rows[place])) for place in places]
                list(pool.map(decode, [files[i::_THREADS] for i in range(_THREADS)]))
        return pixels

    def _content(self, row: int) -> bytes:
        archive, member = self._files[row]
        return archive.read(member)

    def _unreadable(self, row: int) -> InputError:
        return _unreadable(f"{self._files[row][1].filename!r} (row {row})")


def _unreadable(name: str) -> InputError:
    return InputError(
        "unreadable_image",
        f"The image {name} cannot be read: it is missing, damaged, too large or of another kind.",
        hint=f"Use a file in one of {', '.join(_FORMATS)}, or a uint8 array of height x width x 3.",
    )


def _decode(image: ImageLike, size: int) -> Pixels:
    if isinstance(image, Image.Image):
        return _square(image, size)
    if isinstance(image, np.ndarray):
        grey = image.ndim == 2 or (image.ndim == 3 and image.shape[2] == 1)
        colour = image.ndim == 3 and image.shape[2] in (3, 4)
        if image.dtype != np.uint8 or not (grey or colour):
            raise ValueError("not an image array")
        return _square(Image.fromarray(image.reshape(image.shape[:2]) if grey else image), size)
    if not isinstance(image, bytes | str | Path):
        raise ValueError("not an image")
    file = io.BytesIO(image) if isinstance(image, bytes) else image
    with Image.open(file, formats=_FORMATS) as opened:
        return _square(opened, size)


def _square(image: Image.Image, size: int) -> Pixels:
    if not (image.width and image.height):
        raise ValueError("no pixels")
    image = _rgb(ImageOps.exif_transpose(image))
    if image.size != (size, size):
        image = ImageOps.fit(image, (size, size), Image.Resampling.BICUBIC)
    return np.array(image, dtype=np.uint8)


def _rgb(image: Image.Image) -> Image.Image:
    if image.mode == "F":
        raise ValueError("floating-point pixels have no agreed range")
    if image.mode.startswith("I"):
        # Pillow's own conversion clips at 255, which turns a 16-bit image white.
        image = Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")
