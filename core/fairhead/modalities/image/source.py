"""The images of a job's rows."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from fairhead.backbones.vision.resizing import ResizeAndCrop
from fairhead.common.arrays import Floats, Ints, Mask
from fairhead.common.errors import InputError
from fairhead.common.progress import ProgressReporter
from fairhead.data.readers.image_archive import ABSENT, Archive
from fairhead.modalities.image.grey_range import EIGHT_BIT_IMAGE, SIXTEEN_BITS
from fairhead.modalities.image.pixels import (
    DECODE_ERRORS,
    FORMATS,
    UNSCALED,
    Pixels,
    UnscaledPixelsError,
    decode,
    extent,
)

_THREADS = min(os.cpu_count() or 1, 16)
_ROWS_AT_ONCE = 64 * _THREADS
_TINY_SIDE, _TINY_BYTES = 96, 8192
_NAMED = 5
_LARGEST_FILE = 1 << 30
_NO_PROGRESS = ProgressReporter()
_ANY_SIZE = ResizeAndCrop(1, grey_range=SIXTEEN_BITS)
_CAUSES = {
    "unscaled_pixels": (UNSCALED, "Convert it to 8 bits"),
    "missing_image": ("is not in the archive", "Add it"),
    "unreadable_image": (f"is damaged, or none of {', '.join(FORMATS)}", "Replace it"),
    "too_many_pixels": ("is too large", "Shrink it, raise FAIRHEAD_MAX_IMAGE_PIXELS"),
}


class Listing(NamedTuple):
    """One dataset's images."""

    path: Path
    file_names: Sequence[str | None]
    digest: str | None = None
    """The archive's. Without one, its path tells it from others."""


@dataclass(frozen=True)
class Members:
    """Where each row's image is, in terms that hold for every table over the same archive."""

    digests: tuple[str, ...]
    """One for each distinct archive."""
    archive: Ints
    """Each row's index into `digests`."""
    index: Ints
    """Each row's member, or `ABSENT` if it is missing or blanked."""


class ImageSource:
    def __init__(self, listings: Sequence[Listing], max_pixels: int = sys.maxsize) -> None:
        self._max_pixels = max_pixels
        self._names: list[str | None] = []
        archives: dict[str, Archive] = {}
        owners, indices, prints = [], [], []
        for path, file_names, digest in (Listing(*listing) for listing in listings):
            if (key := digest or str(path)) not in archives:
                archives[key] = Archive(path)
            self._names += file_names
            owners.append(np.full(len(file_names), list(archives).index(key)))
            indices.append(archives[key].find(file_names))
            prints.append(archives[key].fingerprints(indices[-1]))
        self._archives = list(archives.values())
        size = sum(each.path.stat().st_size for each in self._archives)
        self._is_tiny = size < _TINY_BYTES * sum(map(len, self._archives))
        self.members = Members(tuple(archives), np.concatenate(owners), np.concatenate(indices))
        self.missing: Mask = self.members.index == ABSENT
        self._blank: Mask = np.zeros(len(self), dtype=bool)
        # Each missing image gets its own, with the bit that no file's has.
        apart = np.arange(len(self), dtype=np.uint64) << np.uint64(32) | np.uint64(1 << 31)
        self.fingerprints: NDArray[np.uint64] = np.where(
            self.missing, apart, np.concatenate(prints)
        )

    def __len__(self) -> int:
        return len(self._names)

    def read(self, rows: Ints, resizing: ResizeAndCrop) -> Pixels:
        pixels = np.zeros((len(rows), resizing.size, resizing.size, 3), dtype=np.uint8)
        failed = np.zeros(len(self), dtype=bool)

        def fill(place: int) -> None:
            image = self._decode(rows[place], resizing)
            if isinstance(image, str):
                failed[rows[place]] = True
            else:
                pixels[place] = image

        # With tiny files, threads spend more on the interpreter's lock than they gain.
        is_tiny = resizing.size <= _TINY_SIDE and self._is_tiny
        for _ in _in_threads(fill, np.flatnonzero(~self._blank[rows]), 1 if is_tiny else _THREADS):
            self.refuse(failed, resizing)
        return pixels

    def unreadable(self, progress: ProgressReporter = _NO_PROGRESS) -> Mask:
        """The rows whose image is missing, or fails when it is decoded in full."""
        failed = self.missing.copy()

        def check(row: int) -> None:
            failed[row] = isinstance(self._decode(row, _ANY_SIZE), str)

        for done in _in_threads(check, np.flatnonzero(~self.missing)):
            progress(done)
        return failed

    def extents(self) -> Floats:
        """Each row's `extent`."""
        found = np.tile(EIGHT_BIT_IMAGE, (len(self), 1))
        for row in np.flatnonzero(~self.missing).tolist():
            content = self._content(row)
            # JPEGs have 8 bits, and opening each would take longer than reading it.
            if isinstance(content, bytes) and not content.startswith(b"\xff\xd8"):
                found[row] = extent(content, self._max_pixels)
        return found

    def blanking(self, rows: Mask) -> Self:
        """The same images, but black for `rows`."""
        blanked = copy(self)
        blanked._blank = self._blank | rows
        blanked.members = replace(self.members, index=np.where(rows, ABSENT, self.members.index))
        return blanked

    def refuse(self, rows: Mask, resizing: ResizeAndCrop = _ANY_SIZE) -> None:
        """Names the first of these rows, if there are any, and what is wrong with them."""
        if not len(bad := np.flatnonzero(rows)):
            return
        cause = self._decode(bad[0], resizing)
        code = cause if isinstance(cause, str) else "unreadable_image"
        problem, remedy = _CAUSES[code]
        first, *others = (self._describe(row) for row in bad[:_NAMED])
        message = f"The image {first} {problem}."
        if not self._names[bad[0]]:
            message = f"Row {bad[0]} names no image."
        if others:
            more = f" and {len(bad) - _NAMED:,} more" if len(bad) > _NAMED else ""
            message += f" These cannot be read either: {', '.join(others)}{more}."
        hint = f'{remedy}, or set "unreadable_images": "skip" to leave such rows out.'
        raise InputError(code, message, field="unreadable_images", hint=hint)

    def _describe(self, row: int) -> str:
        return f"{(self._names[row] or '')[:200]!r} (row {row})"

    def _content(self, row: int) -> bytes | str:
        """The file, or the code of what is wrong."""
        archive, index = self._archives[self.members.archive[row]], self.members.index[row]
        if index == ABSENT:
            return "missing_image"
        # No format takes over 8 bytes a pixel, apart from its tags and profiles.
        if archive.member(index).size > min(8 * self._max_pixels + (16 << 20), _LARGEST_FILE):
            return "too_many_pixels"
        try:
            return b"".join(archive.read(index, str(self._names[row])))
        except InputError:
            return "unreadable_image"

    def _decode(self, row: int, resizing: ResizeAndCrop) -> Pixels | str:
        """The pixels, or the code of what is wrong."""
        if isinstance(content := self._content(row), str):
            return content
        return _pixels_or_code(content, resizing, self._max_pixels)


def decode_sent_file(
    content: bytes, index: int, resizing: ResizeAndCrop, max_pixels: int
) -> Pixels:
    """For the file at this place in a request."""
    if isinstance(found := _pixels_or_code(content, resizing, max_pixels), str):
        problem, remedy = _CAUSES[found]
        raise InputError(
            found, f"Image {index} {problem}.", field=f"file.{index}", hint=f"{remedy}."
        )
    return found


def _pixels_or_code(content: bytes, resizing: ResizeAndCrop, max_pixels: int) -> Pixels | str:
    try:
        return decode(content, resizing, max_pixels)
    except Image.DecompressionBombError:
        return "too_many_pixels"
    except DECODE_ERRORS as error:
        is_unscaled = isinstance(error, UnscaledPixelsError)
        return "unscaled_pixels" if is_unscaled else "unreadable_image"


def _in_threads(
    work: Callable[[int], None], items: Ints, threads: int = _THREADS
) -> Iterator[float]:
    """Works through the items, and pauses now and then to give the share that is done."""

    def work_through(share: Ints) -> None:
        for item in share.tolist():
            work(item)

    with ThreadPoolExecutor(threads) as pool:
        for start in range(0, len(items), _ROWS_AT_ONCE):
            some = items[start : start + _ROWS_AT_ONCE]
            list(pool.map(work_through, [some[i::threads] for i in range(threads)]))
            yield (start + len(some)) / len(items)
