"""A job's rows in the form that a backbone takes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from fairhead.common.arrays import Ints
from fairhead.common.cache import Cache, digest, writing
from fairhead.common.progress import ProgressReporter
from fairhead.training.known_features import RowKeys
from fairhead.training.runtime import Batch, Runtime

_TABLE_BATCH_ROWS = 8192
_IMAGE_BATCH_PIXELS = 128 * 64 * 64
GPU_BATCH_FACTOR = 32


@dataclass(frozen=True)
class Inputs:
    read: Callable[[Ints], Batch]
    count: int
    identity: str
    """Changes whenever any row would read differently."""
    image_size: int | None = None
    keys: RowKeys | None = None
    read_on_device: Callable[[Ints, torch.device], torch.Tensor] | None = None
    """Decodes on the GPU. Its pixels can differ from Pillow's by a level or two."""
    batch_factor: int = 1

    def batches(self, rows: Ints) -> list[Ints]:
        """The rows in pieces that suit a forward pass."""
        size = self.batch_factor * batch_rows(self.image_size)
        return [rows[start : start + size] for start in range(0, len(rows), size)]

    def for_one_pass(self, runtime: Runtime) -> "Inputs":
        """The same rows, in the larger batches of images that a GPU takes."""
        is_larger = runtime.is_gpu and self.image_size is not None
        return replace(self, batch_factor=GPU_BATCH_FACTOR) if is_larger else self

    def decoded_on(self, device: torch.device) -> "Inputs":
        """For training only: the pixels are not exactly those that a downloaded model sees."""
        if (read := self.read_on_device) is None:
            return self
        identity = digest(self.identity, device.type)
        return replace(self, read=lambda rows: read(rows, device).cpu(), identity=identity)

    def resident(self, runtime: Runtime) -> "Inputs":
        """All rows on the runtime's device, so that a step sends only their numbers."""
        whole = runtime.tensor(self.read(np.arange(1)))
        whole = whole.new_empty(self.count, *whole.shape[1:])
        for rows in self.batches(np.arange(self.count)):
            whole[rows[0] : rows[-1] + 1] = runtime.tensor(self.read(rows))
        return replace(self, read=lambda rows: whole[runtime.tensor(rows)])

    def fits_on_gpu(self, runtime: Runtime) -> bool:
        """In a quarter of its free memory."""
        size = self.count * self.read(np.arange(1)).nbytes
        return runtime.is_gpu and 4 * size < torch.cuda.mem_get_info(runtime.device)[0]

    def for_many_passes(self, cache: Cache, progress: ProgressReporter) -> "Inputs":
        """Decodes images once, into a file that is mapped and so takes no memory of its own."""
        if self.image_size is None:
            return self
        path = cache.path("pixels.npy", self.identity)
        if not path.exists():
            shape = (self.count, self.image_size, self.image_size, 3)
            write_rows(path, self, shape, np.uint8, self.read, progress)
        return replace(self, read=np.load(path, mmap_mode="r").__getitem__)


def batch_rows(image_size: int | None) -> int:
    return max(8, _IMAGE_BATCH_PIXELS // image_size**2) if image_size else _TABLE_BATCH_ROWS


def write_rows(
    path: Path,
    inputs: Inputs,
    shape: tuple[int, ...],
    dtype: type[np.generic],
    compute: Callable[[Ints], Batch],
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
