"""Embeddings: columns with a list of numbers in each cell."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fairhead.common.errors import InputError

VECTOR = pa.large_list(pa.float32())
"""How every embedding is stored. Networks compute in no higher precision."""

_ITEM = r"([+-]?((\d+\.?\d*|\.\d+)([eE][+-]?\d+)?|(?i:nan|inf|infinity))|null|None)"
WRITTEN_VECTOR = rf"\[\s*({_ITEM}((\s*,\s*|\s+){_ITEM})*)?\s*\]"
"""A list as JSON and Python write it, or with spaces alone as NumPy does."""
_BLOCK_NUMBERS = 1 << 18


def is_vector(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType) and bool(
        pa.types.is_floating(kind.value_type) or pa.types.is_integer(kind.value_type)
    )


def from_matrix(rows: NDArray[np.generic]) -> pa.Array:
    with np.errstate(over="ignore"):
        numbers = np.ascontiguousarray(rows, dtype=np.float32).ravel()
    return pa.LargeListArray.from_arrays(np.arange(len(rows) + 1) * rows.shape[1], numbers)


def parse_vectors(text: pa.Array) -> pa.Array:
    """From cells that match `WRITTEN_VECTOR`."""
    inner = pc.ascii_trim(pc.replace_substring(text.fill_null(""), ",", " "), "[] \t\n\r\f")
    words = pc.ascii_split_whitespace(inner)
    lengths = np.asarray(pc.list_value_length(words)) * np.asarray(pc.not_equal(inner, ""))
    items = words.flatten()
    items = items.filter(pc.not_equal(items, ""))
    items = pc.if_else(pc.is_in(items, pa.array(["null", "None"])), "nan", items)
    numbers = items.cast(pa.float64()).cast(pa.float32(), safe=False)
    offsets = np.append(0, lengths.cumsum(dtype=np.int64))
    return pa.LargeListArray.from_arrays(offsets, numbers, mask=text.is_null())


def first_width(column: pa.Array | pa.ChunkedArray) -> int | None:
    if not is_vector(column.type):
        return None
    lengths = pc.list_value_length(column).drop_null()
    return next((length.as_py() for length in lengths.filter(pc.greater(lengths, 0))), None)


def find_flaw(vectors: pa.Array, width: int | None, first_row: int = 0) -> str | None:
    """Names the first row that lacks `width` finite numbers, and says why."""
    lengths = np.asarray(pc.list_value_length(vectors).fill_null(0))
    if (odd := lengths != (width or -1)).any():
        row = int(odd.argmax())
        fault = f"has {lengths[row]:,} numbers, not {width:,}" if lengths[row] else "is empty"
        return f"row {first_row + row} {fault}"
    numbers = vectors.flatten().to_numpy(zero_copy_only=False)
    if width and not (finite := np.isfinite(numbers)).all():
        place = int(finite.argmin())
        return f"row {first_row + place // width} has {numbers[place]} at position {place % width}"
    return None


def flawed(name: str, flaw: str, field: str | None = None) -> InputError:
    return InputError(
        "invalid_embedding",
        f"Column {name!r} cannot serve as an embedding: {flaw}.",
        field=field,
        hint="Give every row a vector of finite numbers, all of one length. If the model need not "
        "see the column, list it under `exclude`.",
    )


def blocks(
    column: pa.Array | pa.ChunkedArray, name: str, width: int
) -> Iterator[tuple[slice, NDArray[np.float32]]]:
    """A simplified column as matrices small enough for the cache, each with its rows."""
    if len(column) and not is_vector(column.type):
        raise flawed(name, "its cells are not lists of numbers")
    step = max(_BLOCK_NUMBERS // max(width, 1), 1)
    for start in range(0, len(column), step):
        part = column.slice(start, step)
        part = part.combine_chunks() if isinstance(part, pa.ChunkedArray) else part
        if flaw := find_flaw(part, width, start):
            raise flawed(name, flaw)
        numbers = part.flatten().to_numpy(zero_copy_only=False)
        yield slice(start, start + len(part)), numbers.reshape(len(part), width)
