"""A job's rows in the form that a backbone takes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fairhead.common.arrays import Ints
from fairhead.common.cache import Cache, writing
from fairhead.common.progress import ProgressReporter
from fairhead.training.known_features import RowKeys

BATCH_ROWS = 8192
GPU_BATCH_FACTOR = 32


@dataclass(frozen=True)
class Inputs:
    read: Callable[[Ints], Any]
    """Gives the batch of these rows, as an array or a tensor."""
    count: int
    identity: str
    """Changes whenever any row would read differently."""
    batch_rows: int = BATCH_ROWS
    """How many rows suit one forward pass, by default on a CPU."""
    is_heavy: bool = False
    """Whether a row is slow to read and large, as an image is."""
    keys: RowKeys | None = None
    is_ragged: bool = False
    """Whether a batch is only as wide as its longest row, as one of texts is."""

    def batches(self, rows: Ints) -> list[Ints]:
        size = self.batch_rows
        return [rows[start : start + size] for start in range(0, len(rows), size)]

    def sized_for(self, device_type: str) -> "Inputs":
        """A CPU's batch of heavy rows fits its caches, and would leave a GPU nearly idle."""
        factor = GPU_BATCH_FACTOR if device_type == "cuda" and self.is_heavy else 1
        return replace(self, batch_rows=factor * self.batch_rows)

    def for_many_passes(self, cache: Cache, progress: ProgressReporter) -> "Inputs":
        """Reads heavy rows once, into a file that is mapped and so takes no memory of its own."""
        if not self.is_heavy:
            return self
        path = cache.path("inputs.npy", self.identity)
        if not path.exists():
            first = self.read(np.arange(1))
            write_rows(path, self, (self.count, *first.shape[1:]), first.dtype, self.read, progress)
        return replace(self, read=np.load(path, mmap_mode="r").__getitem__)


def for_a_gpu(batches: Iterator[NDArray[Any]]) -> Iterator[NDArray[Any]]:
    """Joins a CPU's batches of heavy rows, as `Inputs.sized_for` does."""
    while some := list(islice(batches, GPU_BATCH_FACTOR)):
        yield np.concatenate(some)


def write_rows(
    path: Path,
    inputs: Inputs,
    shape: tuple[int, ...],
    dtype: DTypeLike,
    compute: Callable[[Ints], NDArray[Any]],
    progress: ProgressReporter,
) -> None:
    """Streams a value for every row into a `.npy` file."""
    header = {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": shape}
    # Written, not mapped: a full disk is then an error that names itself, not a SIGBUS.
    with writing(path) as draft, draft.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        for rows in inputs.batches(np.arange(inputs.count)):
            file.write(np.ascontiguousarray(compute(rows), dtype=dtype).data)
            progress((int(rows[-1]) + 1) / inputs.count)
