"""Reads NumPy's npz: a matrix is an embedding, and a vector a plain column. Never unpickles."""

import math
import os
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any

import numpy as np
import pyarrow as pa
from numpy.lib import format as npy
from numpy.typing import NDArray

from fairhead.common.errors import InputError
from fairhead.data.readers.base import ReadContext, batch_rows, corrupt, simplify_batch
from fairhead.data.readers.zips import list_files, unpack
from fairhead.data.vectors import from_matrix


@dataclass(frozen=True)
class _StoredArray:
    """An array that lies in a file from `offset` on."""

    name: str
    shape: tuple[int, ...]
    is_by_column: bool
    dtype: np.dtype[Any]
    offset: int

    @property
    def width(self) -> int:
        return math.prod(self.shape[1:])

    def rows(self, file: IO[bytes], start: int, end: int) -> NDArray[Any]:
        """The file does not stay mapped, as its pages would count as memory."""
        if self.is_by_column:
            shape = self.shape[0], self.width
            return np.memmap(file, self.dtype, "r", self.offset, shape, "F")[start:end]
        size = self.width * self.dtype.itemsize
        content = os.pread(file.fileno(), (end - start) * size, self.offset + start * size)
        return np.frombuffer(content, self.dtype).reshape(-1, self.width)


def read_npz(source: Path, context: ReadContext) -> Iterator[pa.RecordBatch]:
    context.options.refuse_for("an npz")
    with (context.scratch / "arrays").open("w+b") as file:
        arrays = _unpack_arrays(source, file, context)
        rows, names = _count_rows(arrays), [array.name for array in arrays]
        step = batch_rows(sum(array.width * max(array.dtype.itemsize, 8) for array in arrays))
        for start in range(0, rows, step):
            end = min(start + step, rows)
            columns = [_column(array.name, array.rows(file, start, end)) for array in arrays]
            yield simplify_batch(pa.record_batch(columns, names=names), context)


def _unpack_arrays(source: Path, file: IO[bytes], context: ReadContext) -> list[_StoredArray]:
    """Into one file, since thousands of small ones take longer to make than to read."""
    members = list(islice(list_files(source, context.limits), context.limits.max_columns + 1))
    context.limits.check("max_columns", len(members))
    arrays, width = [], 0
    for name, member in members:
        start = file.seek(0, os.SEEK_END)
        file.writelines(unpack(source, member, name))
        file.seek(start)
        array = _read_header(name.removesuffix(".npy"), file, end=start + member.size)
        if array.shape:  # Otherwise it is a note about the whole file, such as the network's name.
            arrays.append(array)
            context.limits.check("max_columns", width := width + array.width)
    return arrays


def _read_header(name: str, file: IO[bytes], end: int) -> _StoredArray:
    try:
        is_first_version = npy.read_magic(file) == (1, 0)
        read = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
        array = _StoredArray(name, *read(file), offset=file.tell())
    except (ValueError, TypeError, OverflowError, SyntaxError, TokenError) as error:
        raise corrupt("npz") from error
    shape, dtype = array.shape, array.dtype
    if dtype.hasobject:
        raise InputError(
            "pickle_refused",
            f"Array {name!r} holds Python objects, which NumPy saves as a pickle.",
            hint="Save text as np.asarray(values, dtype=str), and vectors as np.stack(vectors).",
        )
    if min(shape, default=0) < 0 or array.offset + math.prod(shape) * dtype.itemsize > end:
        raise corrupt("npz")
    kinds = "fiub" if array.width > 1 else "fiubUSMm"
    is_flat = sum(size > 1 for size in shape[1:]) <= 1 and array.width
    if shape and not (is_flat and dtype.kind in kinds and dtype.itemsize):
        raise _unusable(name, f"has the shape {shape} and the type {dtype}")
    return array


def _count_rows(arrays: list[_StoredArray]) -> int:
    lengths = {array.name: array.shape[0] for array in arrays}
    rows = max(lengths.values(), default=0)
    if short := [name for name, length in lengths.items() if length < rows]:
        longest = max(lengths, key=lengths.__getitem__)
        raise InputError(
            "ragged_row",
            f"Array {short[0]!r} has {lengths[short[0]]:,} rows, but {longest!r} has {rows:,}.",
            hint="Save only dense arrays that have an entry for each row, along the first axis.",
        )
    return rows


def _column(name: str, array: NDArray[Any]) -> pa.Array:
    if array.shape[1] > 1:
        return from_matrix(array)
    values = np.array(array[:, 0], dtype=array.dtype.newbyteorder("="))
    try:
        column = pa.array(values, from_pandas=True)
        return column.cast(pa.string()) if values.dtype.kind == "S" else column
    except (pa.ArrowException, UnicodeError) as error:
        raise _unusable(name, f"has values of type {values.dtype} that cannot be read") from error


def _unusable(name: str, problem: str) -> InputError:
    return InputError(
        "unsupported_column",
        f"Array {name!r} {problem}.",
        hint="Save a number or a word for each row, or a matrix of numbers with one line for each.",
    )
