"""Turns rows in memory, or a table file, into an Arrow table."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa

from fairhead.common.errors import InputError, suggest
from fairhead.data.options import TYPED_FRACTIONS, CellFormat
from fairhead.data.readers.base import (
    ReadContext,
    check_names,
    no_rows,
    texts_of,
    visible,
)
from fairhead.data.readers.cell_types import TextColumns, read_like
from fairhead.data.readers.formats import read_batches
from fairhead.data.readers.pandas_types import spell_as_pandas, stored_index
from fairhead.data.readers.stacks import Cells
from fairhead.data.values import Column, is_plain, simplify
from fairhead.data.vectors import VECTOR, from_matrix


def as_table(data: Any, like: Mapping[str, CellFormat] | None = None) -> pa.Table:
    """From a path, a pandas or Polars frame, an Arrow table, a dict of columns or a list of dicts.

    Rows count by position: a pandas index is ignored. The columns in `like` are read as those of
    an earlier file were.
    """
    like, own = like or {}, dict[str, CellFormat]()
    if isinstance(data, str | os.PathLike):
        as_text = [
            n for n, f in like.items() if f.text or f.missing or "," in f.marks or f.decimal == ","
        ]
        table = _read_file(Path(data), as_text, own)
        table = table.select(visible(table.column_names))
    else:
        table = _from_memory(data, own)
    for position, name in enumerate(table.column_names):
        if name in like:
            cells = simplify(table[name]).combine_chunks()
            column = read_like(cells, name, like[name], own.get(name, CellFormat()))
            table = table.set_column(position, name, column)
    return table


def as_texts(data: Any, names: Sequence[str]) -> list[list[str]]:
    """These columns of anything that `as_table` takes, with each text as it was written."""
    is_file = isinstance(data, str | os.PathLike)
    table = _read_file(Path(data), names, {}) if is_file else _from_memory(data, {})
    for name in names:
        if name not in table.column_names:
            hint = suggest(name, visible(table.column_names))
            raise InputError("missing_column", f"The rows have no column {name!r}.", hint=hint)
        if not is_plain(simplify(table[name][:0]).type):
            raise InputError("not_text", f"Column {name!r} holds lists, records or bytes.")
    return [texts_of(table, name) for name in names]


def _read_file(path: Path, as_text: Sequence[str], formats: dict[str, CellFormat]) -> pa.Table:
    """Notes in `formats` how it has read the columns, as `_from_memory` does."""
    with TemporaryDirectory() as scratch:
        context = ReadContext(Path(scratch), as_text=as_text, formats=formats)
        batches = list(read_batches(path, context))
    if not batches:
        raise no_rows()
    return pa.Table.from_batches(batches)


def _from_memory(data: Any, formats: dict[str, CellFormat]) -> pa.Table:
    columns = _columns(data)
    names = [str(name).strip() for name, _ in columns]
    check_names(names)
    arrays = [
        _array(name, values, formats) for name, (_, values) in zip(names, columns, strict=True)
    ]
    for name, array in zip(names, arrays, strict=True):
        if len(array) != len(arrays[0]):
            raise InputError(
                "ragged_row",
                f"Column {name!r} has {len(array)} values, but {names[0]!r} has {len(arrays[0])}.",
                hint="Give every column a value for each row.",
            )
    return pa.table(list(map(spell_as_pandas, arrays)), names=names)


def _columns(data: Any) -> list[tuple[object, Any]]:
    # A pandas frame also has Arrow's stream interface, but that fails on mixed columns.
    if isinstance(data, Mapping) or (hasattr(data, "columns") and hasattr(data, "items")):
        return list(data.items())
    if isinstance(data, Sequence) and all(isinstance(row, Mapping) for row in data):
        names = dict.fromkeys(name for row in data for name in row)
        return [(name, [row.get(name) for row in data]) for name in names]
    if hasattr(data, "__arrow_c_stream__") and hasattr(data, "schema"):
        table = pa.table(data)
        table = table.drop_columns(stored_index(table.schema))
        return list(zip(table.column_names, table.columns, strict=True))
    raise InputError(
        "unsupported_format",
        f"A value of type {type(data).__name__} is not a table.",
        hint="Pass a path, a DataFrame, an Arrow table, a dict of columns or a list of dicts.",
    )


def _array(name: str, values: Any, formats: dict[str, CellFormat]) -> Column:
    if isinstance(values, Column):
        return values
    if isinstance(values, str | bytes | Mapping) or not hasattr(values, "__len__"):
        raise InputError(
            "unsupported_format",
            f"Column {name!r} is a single value, not a list of values.",
            hint="Pass one row as a list of one dict.",
        )
    if isinstance(values, np.ndarray) and values.ndim == 2 and values.dtype.kind in "fiub":
        return from_matrix(values)
    with suppress(pa.ArrowException, OverflowError, TypeError):
        return pa.array(values, from_pandas=True)
    with suppress(pa.ArrowException, TypeError, ValueError):
        return pa.array(list(map(_vector, values)), VECTOR)
    return _mixed(name, values, formats)


def _vector(cell: Any) -> Any:
    """For a column that mixes lists, tensors, or arrays of several precisions."""
    if hasattr(cell, "__len__") and not isinstance(cell, str | bytes):
        return np.asarray(cell).astype(np.float32)
    if _spell(cell) is not None:
        raise ValueError("not a vector")
    return None


def _mixed(name: str, values: Any, formats: dict[str, CellFormat]) -> pa.Array:
    """Values of several types, such as `[39, "?"]`, are typed like the cells of a text file."""
    text = [value if isinstance(value, str) else _spell(value) for value in values]
    cells = Cells.of([simplify(pa.array(text, pa.string()))])
    if any(isinstance(v, float | np.floating | Decimal) and "." in str(v) for v in values):
        formats[name] = TYPED_FRACTIONS
    columns = TextColumns(ReadContext(Path(), formats=formats), ",")
    columns.see([name], cells.stack)
    columns.settle()
    return columns.convert(cells)[name]


def _spell(value: object) -> str | None:
    text = str(value)
    return None if text in ("None", "nan", "<NA>", "NaT") else text
