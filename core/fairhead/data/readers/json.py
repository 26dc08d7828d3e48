"""Reads JSON Lines, or a JSON array of records: once to type the keys, and again to convert."""

import glob
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairhead.common.arrays import Ints
from fairhead.common.errors import InputError
from fairhead.data.options import TYPED_FRACTIONS, ReadOptions
from fairhead.data.readers.base import (
    ReadContext,
    batch_rows,
    check_width,
    connect,
    keep_untrimmed,
    skip_rows,
    transcoding,
    without_index,
)
from fairhead.data.readers.cell_types import TextColumns, to_vectors
from fairhead.data.readers.stacks import Cells, Stack
from fairhead.data.values import simplify, without_markers

_CHUNK = 1 << 18
_FIELDS = "json_type(json), json_keys(json), json_extract_string(json, '$.*')"


def read_json(source: Path, context: ReadContext) -> Iterator[pa.RecordBatch]:
    options = context.options
    options.refuse_for("JSON", "encoding")
    body = context.scratch / "rows.json"
    is_array, row_bytes = _copy(source, body, context)
    columns = TextColumns(context, ",")
    kinds: dict[str, set[str]] = defaultdict(set)
    rows = 0
    for batch in _records(body, is_array, f"{_FIELDS}, json_type(json, '$.*')", row_bytes, options):
        keys = _Keys(batch[1], rows, context)
        values = keys.stack(simplify(batch[2].flatten()))
        # A word for missing, such as "NA", says nothing about the column's type.
        known = keys.stack(batch[3].flatten()).where(without_markers(values.values).is_valid())
        for key, found in zip(keys.names, known.distinct().lists().to_pylist(), strict=True):
            kinds[key].update(found)
        check_width(kinds, context)
        if keys.names:
            columns.see(keys.names, values.distinct())
        rows += len(batch)
    _settle(columns, kinds, rows, context)
    if not columns.scans:
        return
    for batch in _records(body, is_array, _FIELDS, row_bytes + 8 * len(kinds), options):
        written = _Keys(batch[1], 0, context).cells(batch[2].flatten(), list(columns.scans))
        yield keep_untrimmed(columns.convert(written.map(simplify)), written.column, context)


def _copy(source: Path, body: Path, context: ReadContext) -> tuple[bool, float]:
    """Copies the file to `body`. Returns whether it is one array, and a record's size."""
    with transcoding(source, body, context.options.encoding) as (text, copy):
        chunk = text.read(_CHUNK).removeprefix("\ufeff").lstrip()
        is_array, row_bytes = chunk.startswith("["), 0.0
        while chunk:
            ends = chunk.count("}" if is_array else "\n")
            row_bytes = max(row_bytes, copy.write(chunk) / (ends + 1))
            chunk = text.read(_CHUNK)
    return is_array, row_bytes


def _records(
    body: Path, is_array: bool, fields: str, row_bytes: float, options: ReadOptions
) -> Iterator[pa.RecordBatch]:
    query = (
        f"SELECT {fields} FROM read_json_objects($path, format = $format, ignore_errors = $lines,"
        " compression = 'uncompressed', hive_partitioning = false)"
    )
    # A line that is not JSON then arrives as null, which tells its place exactly.
    file_format = "array" if is_array else "newline_delimited"
    given = {"path": glob.escape(str(body)), "format": file_format, "lines": not is_array}
    with connect() as connection:
        try:
            rows = 0
            reader = connection.sql(query, params=given).to_arrow_reader(batch_rows(2 * row_bytes))
            for batch in skip_rows(reader, options):
                bad = pc.index(pc.equal(batch[0].fill_null(""), "OBJECT"), False).as_py()
                if bad >= 0:
                    raise _malformed(f"Row {rows + bad} is not one whole JSON object.")
                rows += len(batch)
                yield batch
        except (duckdb.InvalidInputException, OSError) as error:
            if "maximum_object_size" in str(error):
                raise _malformed("A record is over 16 MB long.") from error
            if "Invalid Input" in str(error):
                raise _malformed("The JSON is malformed or cut short.") from error
            raise


class _Keys:
    """Sorts the values of a batch of records by their keys."""

    def __init__(self, keys: pa.Array, first_row: int, context: ReadContext) -> None:
        encoded = pc.dictionary_encode(pc.utf8_trim_whitespace(keys.flatten()))
        self.names: list[str] = encoded.dictionary.to_pylist()
        check_width(self.names, context)
        self._rows, self._codes = len(keys), np.asarray(encoded.indices)
        self._owners = np.asarray(pc.list_parent_indices(keys))
        self._first_row = first_row

    def stack(self, values: pa.Array) -> Stack:
        """Each key's values, in the order of `names`."""
        return Stack(values.take(self._order), np.append(0, np.bincount(self._codes).cumsum()))

    def cells(self, values: pa.Array, names: Sequence[str]) -> Cells:
        """A column for each of `names`, with null where a record lacks that key."""
        places = {name: place for place, name in enumerate(names)}
        columns = np.array([places.get(name, len(names)) for name in self.names], dtype=np.int64)
        slots = np.full((len(names) + 1, self._rows), -1, dtype=np.int32)
        slots[columns[self._codes], self._owners] = np.arange(len(values))
        cells = values.take(pa.array(slots.ravel(), mask=slots.ravel() < 0))
        return Cells.of([cells.slice(place * self._rows, self._rows) for place in places.values()])

    @cached_property
    def _order(self) -> Ints:
        small = self._codes.astype(np.min_scalar_type(len(self.names)))  # They sort much faster.
        order = np.argsort(small, kind="stable")
        is_repeated = (np.diff(self._codes[order]) == 0) & (np.diff(self._owners[order]) == 0)
        if len(twice := order[1:][is_repeated]):
            row, key = self._first_row + self._owners[twice[0]], self.names[self._codes[twice[0]]]
            raise InputError(
                "duplicate_column",
                f"Row {row} has the key {key!r} more than once.",
                hint="Give each column its own name.",
            )
        return order


def _settle(
    columns: TextColumns, kinds: dict[str, set[str]], rows: int, context: ReadContext
) -> None:
    """Types each key like a column of a CSV, but for what JSON's own types say."""
    scans = columns.scans = {key: columns.scans[key] for key in without_index(list(kinds))}
    nested = [key for key in scans if kinds[key] & {"ARRAY", "OBJECT"}]
    vectors = {key for key in nested if "vector" in scans[key].forms}
    if rows == 1 and len(scans) == len(nested) > len(vectors):
        raise _malformed("The file is one JSON object that holds the whole table.")
    for key, scan in scans.items():
        if "DOUBLE" in kinds[key]:
            context.formats[key] = TYPED_FRACTIONS
        if key in context.options.types:
            continue
        if key in nested:
            is_vector = key in vectors and kinds[key] == {"ARRAY"}
            columns.converters[key] = to_vectors if is_vector else _to_bytes
        elif kinds[key] == {"VARCHAR"}:
            # Strings that may be codes, such as "1,2", or "410.10" beside "410.1", stay text.
            are_pairs = scan.decimals == {","} and scan.may_be_pairs
            are_codes = scan.merged_codes or (are_pairs and not context.options.decimal)
            if are_codes or not scan.decimals:
                scan.forms.clear()
    columns.settle()


def _to_bytes(cells: pa.Array) -> pa.Array:
    return cells.cast(pa.binary())


def _malformed(message: str) -> InputError:
    return InputError(
        "malformed_json",
        message,
        hint="Write one object on each line, as pandas does with "
        'to_json(orient="records", lines=True). The options skip_rows and skip_footer leave out '
        "other lines.",
    )
