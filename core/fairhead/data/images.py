"""The images of a job's rows."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fairhead.arrays import Ints
from fairhead.backbones.framing import Framing
from fairhead.data.archive import Archive
from fairhead.data.pixels import DECODE_ERRORS, Pixels, decode, unreadable
from fairhead.errors import InputError

_THREADS = min(os.cpu_count() or 1, 16)
_FILES_AT_ONCE = 16 * _THREADS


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

    def read(self, rows: Ints, framing: Framing) -> Pixels:
        pixels = np.empty((len(rows), framing.size, framing.size, 3), dtype=np.uint8)

        def fill(files: list[tuple[int, bytes]]) -> None:
            for place, content in files:
                try:
                    pixels[place] = decode(content, framing)
                except DECODE_ERRORS as error:
                    raise self._unreadable(rows[place]) from error

        with ThreadPoolExecutor(_THREADS) as pool:
            for start in range(0, len(rows), _FILES_AT_ONCE):
                # One thread reads: a ZipFile's count of open members is not thread-safe.
                places = range(start, min(start + _FILES_AT_ONCE, len(rows)))
                files = [(place, self._content(rows[place])) for place in places]
                list(pool.map(fill, [files[i::_THREADS] for i in range(_THREADS)]))
        return pixels

    def _content(self, row: int) -> bytes:
        archive, member = self._files[row]
        return archive.read(member)

    def _unreadable(self, row: int) -> InputError:
        return unreadable(f"{self._files[row][1].filename!r} (row {row})")
