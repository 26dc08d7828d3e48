"""What a dataset holds, in a form that can be stored as JSON and shown to its owner."""

import math
from pathlib import Path
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from fairhead.data.values import DATE, is_plain, is_text, matches, without_markers
from fairhead.schema import Schema

ColumnType = Literal["integer", "number", "boolean", "text", "date", "other"]
DatasetKind = Literal["table", "images"]

_FREQUENT = 10
_LONGEST_VALUE = 200


class ValueCount(Schema):
    value: bool | int | float | str
    count: int


class ColumnProfile(Schema):
    name: str
    type: ColumnType
    missing: int
    distinct: int
    """0 for type `other`, whose values are not compared."""
    frequent: list[ValueCount]
    infinite: int = 0
    fractional: int = 0
    """Cells that are not whole numbers."""


class DatasetProfile(Schema):
    kind: DatasetKind
    rows: int
    columns: list[ColumnProfile]
    digest: str
    """SHA-256 of the typed table, and of the archive if there is one."""


def profile_columns(table_path: Path) -> list[ColumnProfile]:
    """Holds one column in memory at a time."""
    with pq.ParquetFile(table_path) as file:
        return [_profile(name, file.read([name])[name]) for name in file.schema_arrow.names]


def _profile(name: str, column: pa.ChunkedArray) -> ColumnProfile:
    missing = column.null_count
    if not is_plain(column.type):
        return ColumnProfile(name=name, type="other", missing=missing, distinct=0, frequent=[])
    values, counts = pc.value_counts(column.drop_null()).flatten()
    floats = np.asarray(column.drop_null() if pa.types.is_floating(column.type) else [])
    commonest = np.argsort(-np.asarray(counts), kind="stable")[:_FREQUENT]
    return ColumnProfile(
        name=name,
        type=_type(values),
        missing=missing,
        distinct=len(values),
        frequent=[
            ValueCount(value=_storable(values[i].as_py()), count=counts[i].as_py())
            for i in commonest
        ],
        infinite=int(np.isinf(floats).sum()),
        fractional=int((floats != np.floor(floats)).sum()),
    )


def _type(values: pa.Array) -> ColumnType:
    if is_text(values.type):
        words = without_markers(values).drop_null()
        dated = len(words) and matches(words[:1], DATE).all() and matches(words, DATE).all()
        return "date" if dated else "text"
    if pa.types.is_boolean(values.type):
        return "boolean"
    return "number" if pa.types.is_floating(values.type) else "integer"


def _storable(value: object) -> bool | int | float | str:
    """JSON has no infinity."""
    if isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    return str(value)[:_LONGEST_VALUE]
