"""Reads NumPy's npz: a matrix is an embedding, and a vector a plain column. Never unpickles."""

import math
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fairhead.common.errors import InputError
from fairhead.data.readers.base import ReadContext, batch_rows, corrupt, simplify_batch
from fairhead.data.readers.zips import extract, list_files
from fairhead.data.vectors import from_matrix


def read_npz(source: Path, context: ReadContext) -> Iterator[pa.RecordBatch]:
    context.options.refuse_for("an npz")
    arrays, lengths, width, row_bytes = [], {}, 0, 0
    members = list(islice(list_files(source, context.limits), context.limits.max_columns + 1))
    context.limits.check("max_columns", len(members))
    for number, (file, member) in enumerate(members):
        name = file.removesuffix(".npy")
        path = extract(source, member, file, context.scratch / f"{number}.npy")
        array = _open(name, path)
        if not array.ndim:
            continue  # A note about the whole file, such as the network's name.
        arrays.append((name, _slicer(path, array)))
        lengths[name] = len(array)
        width += (numbers := math.prod(array.shape[1:]))
        row_bytes += numbers * max(array.itemsize, 8)
        context.limits.check("max_columns", width)
    rows = max(lengths.values(), default=0)
    if short := [name for name, length in lengths.items() if length < rows]:
        longest = max(lengths, key=lengths.__getitem__)
        raise InputError(
            "ragged_row",
            f"Array {short[0]!r} has {lengths[short[0]]:,} rows, but {longest!r} has {rows:,}.",
            hint="Save only dense arrays that have an entry for each row, along the first axis.",
        )
    step = batch_rows(row_bytes)
    for start in range(0, rows, step):
        columns = [_column(name, read(start, min(start + step, rows))) for name, read in arrays]
        yield simplify_batch(pa.record_batch(columns, names=[name for name, _ in arrays]), context)


def _slicer(path: Path, array: "np.memmap[Any, Any]") -> Callable[[int, int], NDArray[Any]]:
    """Reads some rows without keeping the file mapped, as its pages would count as memory."""
    if array.ndim > 1:
        return lambda start, end: np.lib.format.open_memmap(path, mode="r")[start:end]
    kind, offset = array.dtype, array.offset

    def read(start: int, end: int) -> NDArray[Any]:
        return np.fromfile(path, kind, end - start, offset=offset + start * kind.itemsize)

    return read


def _open(name: str, path: Path) -> "np.memmap[Any, Any]":
    try:
        array: np.memmap[Any, Any] = np.lib.format.open_memmap(path, mode="r")
    except (ValueError, TypeError, OverflowError, SyntaxError, TokenError) as error:
        if "Python objects" not in str(error):
            raise corrupt("npz") from error
        raise InputError(
            "pickle_refused",
            f"Array {name!r} holds Python objects, which NumPy saves as a pickle.",
            hint="Save text as np.asarray(values, dtype=str), and vectors as np.stack(vectors).",
        ) from error
    kinds = "fiub" if math.prod(array.shape[1:]) > 1 else "fiubUSMm"
    is_flat = sum(size > 1 for size in array.shape[1:]) <= 1 and 0 not in array.shape[1:]
    if array.ndim and not (is_flat and array.dtype.kind in kinds and array.itemsize):
        raise _unusable(name, f"has the shape {array.shape} and the type {array.dtype}")
    return array


def _column(name: str, array: NDArray[Any]) -> pa.Array:
    array = array.reshape(len(array), -1)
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
