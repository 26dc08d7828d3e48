"""What a dataset holds, in a form that can be stored as JSON and shown to its owner."""

import math
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pydantic import Field, TypeAdapter

from fairhead.common.arrays import Ints
from fairhead.common.errors import Notice
from fairhead.common.schema import Schema
from fairhead.data.options import CellFormat
from fairhead.data.readers.base import in_groups, read_ahead, visible
from fairhead.data.values import DATE, is_number, is_plain, is_text, matches, without_markers
from fairhead.data.vectors import find_flaw, first_width, is_vector

ColumnType = Literal["integer", "number", "boolean", "text", "date", "embedding", "other"]
DatasetKind = Literal["table", "images"]

_FREQUENT = 10
_LONGEST_VALUE = 200
_MOST_VALUES = 200_000
_MOST_BYTES = 8 << 20
_SHORT_COLUMN = 1 << 16
MAX_NUMERIC_CODES = 24
"""A numeric column with more values is taken for a quantity, unless it is listed as categorical."""


class ValueCount(Schema):
    value: bool | int | float | str
    count: int


_VALUE_COUNTS = TypeAdapter(list[ValueCount])
"""Makes ten in one call, which counts in a table of thousands of columns."""


class ColumnProfile(Schema):
    name: str
    type: ColumnType
    missing: int
    distinct: int
    """0 for types `embedding` and `other`, whose values are not compared."""
    frequent: list[ValueCount]
    more_distinct: bool = False
    """Whether there were too many values to keep. `distinct` and `frequent` then cover those
    that came first."""
    infinite: int = 0
    fractional: int = 0
    """Cells that are not whole numbers."""
    width: int | None = None
    """The numbers in each vector of an embedding."""
    flaw: str | None = None
    """The first vector that is missing, ragged or not finite. A job cannot use such a column."""
    format: CellFormat | None = None
    """How the cells were read, if that took an option or a decimal mark."""


class MissingImages(Schema):
    count: int
    """Rows whose `file_name` is empty, or names no file of the archive."""
    first: list[str]


class DatasetProfile(Schema):
    kind: DatasetKind
    rows: int
    columns: list[ColumnProfile]
    digest: str
    """SHA-256 of the typed table, and of the archive if there is one."""
    archive_digest: str | None = None
    """The same for all datasets that share an archive."""
    missing_images: MissingImages | None = None
    warnings: list[Notice] = Field(default_factory=list)
    """What was changed or assumed in reading the file, and what looks misread."""


@dataclass(frozen=True)
class ColumnStats:
    """A column's distinct values with their counts, its first and last cell, and its sum."""

    values: pa.Array
    counts: Ints
    first: Any = None
    last: Any = None
    sum: float = 0

    def count(self, value: str) -> int:
        return int(self.counts[np.asarray(pc.equal(self.values, value))].sum())


def profile_columns(table_path: Path) -> Iterator[tuple[ColumnProfile, ColumnStats]]:
    metadata = pq.read_metadata(table_path)
    is_long, schema = metadata.num_rows > _SHORT_COLUMN, metadata.schema.to_arrow_schema()
    coded = _repetitive_columns(metadata) if is_long else []
    with pq.ParquetFile(
        table_path, metadata=metadata, read_dictionary=coded, pre_buffer=False
    ) as file:
        # In a short table, handing a column to another thread costs more than reading it.
        reading = read_ahead if is_long else nullcontext
        with reading(_read_parts(file, schema)) as parts:
            for field, own in groupby(parts, itemgetter(0)):
                yield profile_column(field, map(itemgetter(1), own))


def _repetitive_columns(metadata: pq.FileMetaData) -> list[str]:
    """Those of text that repeats so much that it is far faster to count by its codes."""
    first = metadata.row_group(0)
    return [
        column.path_in_schema
        for column in map(first.column, range(first.num_columns))
        if column.physical_type == "BYTE_ARRAY"
        and column.has_dictionary_page
        and column.total_uncompressed_size < first.num_rows
    ]


def _read_parts(file: pq.ParquetFile, schema: pa.Schema) -> Iterator[tuple[pa.Field, pa.Array]]:
    """Reads one column at a time, in the row groups that the table was written in."""
    rows, fields = file.metadata.num_rows, map(schema.field, visible(schema.names))
    for is_small, run in groupby(fields, lambda f: rows <= _SHORT_COLUMN and is_number(f.type)):
        if is_small:
            yield from _read_together(file, list(run), at_once=_MOST_BYTES // 2 // (8 * rows))
            continue
        for field in run:
            read = partial(file.read_row_group, columns=[field.name], use_threads=False)
            groups = map(read, range(file.num_row_groups))
            chunks = (chunk for group in groups for chunk in group.column(0).chunks)
            # A wide table has short row groups, which are much faster to profile when joined.
            for some in in_groups(chunks, _MOST_BYTES // 2):
                yield field, pa.concat_arrays(some) if len(some) > 1 else some[0]


def _read_together(
    file: pq.ParquetFile, fields: list[pa.Field], at_once: int
) -> Iterator[tuple[pa.Field, pa.Array]]:
    """For short columns of numbers, where a call costs more than the cells."""
    for start in range(0, len(fields), at_once):
        some = fields[start : start + at_once]
        table = file.read([field.name for field in some], use_threads=False)
        yield from ((field, table[field.name].combine_chunks()) for field in some)


def profile_column(field: pa.Field, parts: Iterable[pa.Array]) -> tuple[ColumnProfile, ColumnStats]:
    if is_plain(field.type):
        return _profile_values(field, parts)
    embedding = is_vector(field.type)
    rows = missing = 0
    width = flaw = None
    for part in parts:
        if embedding:
            width = width or first_width(part)
            flaw = flaw or find_flaw(part, width, rows)
        rows, missing = rows + len(part), missing + part.null_count
    profile = ColumnProfile(
        name=field.name,
        type="embedding" if width else "other",
        missing=missing,
        distinct=0,
        frequent=[],
        width=width,
        flaw=flaw if width else None,
    )
    return profile, ColumnStats(pa.nulls(0), np.zeros(0, dtype=np.int64), "...", "...")


def _profile_values(
    field: pa.Field, parts: Iterable[pa.Array]
) -> tuple[ColumnProfile, ColumnStats]:
    values = pa.array([], field.type)
    counts: Ints = np.zeros(0, dtype=np.int64)
    missing = infinite = fractional = 0
    more, total, edges = False, 0.0, []
    for part in parts:
        edges += [part[0].as_py(), part[-1].as_py()]
        missing += part.null_count
        part = part.drop_null() if part.null_count else part
        if is_number(field.type):
            floats = np.asarray(part).astype(np.float64, copy=False)
            with np.errstate(all="ignore"):
                total += float(floats.sum())
        if pa.types.is_floating(field.type):
            infinite += int(np.count_nonzero(np.isinf(floats)))
            fractional += int(np.count_nonzero(floats != np.floor(floats)))
        if len(values) >= _MOST_VALUES or values.nbytes >= _MOST_BYTES:
            places = pc.index_in(part.cast(field.type), values)
            counts += np.bincount(np.asarray(places.drop_null()), minlength=len(counts))
            more |= places.null_count > 0
        else:
            values, counts = _add_counts(values, counts, part)
    commonest = np.argsort(-counts, kind="stable")[:_FREQUENT]
    frequent = zip(values.take(commonest).to_pylist(), counts[commonest].tolist(), strict=True)
    profile = ColumnProfile(
        name=field.name,
        type=_type(values),
        missing=missing,
        distinct=len(values),
        frequent=_VALUE_COUNTS.validate_python(
            [{"value": storable(value), "count": count} for value, count in frequent]
        ),
        more_distinct=more,
        infinite=infinite,
        fractional=fractional,
    )
    return profile, ColumnStats(values, counts, edges[0], edges[-1], total)


def _add_counts(values: pa.Array, counts: Ints, part: pa.Array) -> tuple[pa.Array, Ints]:
    found, times = part.value_counts().flatten()
    found = found.cast(values.type)
    if not len(values):
        return found, np.array(times)
    places = pc.index_in(found, values)
    is_new = places.is_null()
    counts[np.asarray(places.drop_null())] += np.asarray(times.filter(pc.invert(is_new)))
    return pa.concat_arrays([values, found.filter(is_new)]), np.append(counts, times.filter(is_new))


def _type(values: pa.Array) -> ColumnType:
    if is_text(values.type):
        words = without_markers(values).drop_null()
        dated = len(words) and matches(words[:1], DATE).all() and matches(words, DATE).all()
        return "date" if dated else "text"
    if pa.types.is_boolean(values.type):
        return "boolean"
    return "number" if pa.types.is_floating(values.type) else "integer"


def storable(value: object) -> bool | int | float | str:
    """JSON has no infinity."""
    if isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    return str(value)[:_LONGEST_VALUE]


def is_numeric(column: ColumnProfile) -> bool:
    return column.type in ("integer", "number")
