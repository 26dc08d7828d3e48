"""Reads JSON Lines, or a JSON array of records: once to type the keys, and again to convert."""

import glob
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairhead.arrays import Ints
from fairhead.data.cell_types import Converter, Survey, all_converters, to_vectors
from fairhead.data.columns import Reading, batch_rows, simplify_batch
from fairhead.data.refusals import check_columns
from fairhead.data.sql import connect
from fairhead.data.streams import decoded, open_unpacked
from fairhead.data.values import trim, without_markers
from fairhead.errors import InputError

_CHUNK = 1 << 18
_FIELDS = "json_type(json), json_keys(json), json_extract_string(json, '$.*')"


def read_json(source: Path, reading: Reading) -> Iterator[pa.RecordBatch]:
    reading.options.refuse_for("JSON", "encoding", "decimal", "types")
    body = reading.scratch / "rows.json"
    layout, row_bytes = _copy(source, body, reading)
    surveys: dict[str, Survey] = defaultdict(Survey)
    kinds: dict[str, set[str]] = defaultdict(set)
    rows = 0
    for batch in _records(body, layout, f"{_FIELDS}, json_type(json, '$.*')", row_bytes):
        values, types = trim(batch[2].flatten()), batch[3].flatten()
        for key, places, _ in _by_key(batch[1], rows):
            cells = values.take(places)
            surveys[key].see(cells)
            # A word for missing, such as "NA", says nothing about the column's type.
            known = types.take(places).filter(without_markers(cells).is_valid())
            kinds[key].update(pc.unique(known).to_pylist())
            check_columns(len(surveys), reading.limits.max_columns)
        rows += len(batch)
    if rows == 1 and _is_wrapped_table(surveys, kinds):
        raise _malformed("The file is one JSON object that holds the whole table.")
    converters = _converters(surveys, kinds, reading)
    for batch in _records(body, layout, _FIELDS, row_bytes + 8 * len(surveys)):
        values, columns = trim(batch[2].flatten()), {}
        for key, places, owners in _by_key(batch[1], 0):
            slots = np.full(len(batch), -1)
            slots[owners] = places
            columns[key] = values.take(pa.array(slots, mask=slots < 0))
        absent = pa.nulls(len(batch), pa.string())
        cells = {key: columns.get(key, absent) for key in surveys}
        typed = {key: converters[key](c) if key in converters else c for key, c in cells.items()}
        yield simplify_batch(pa.record_batch(typed))


def _copy(source: Path, body: Path, reading: Reading) -> tuple[str, float]:
    """Leaves DuckDB plain UTF-8. Gives the layout, and a record's size where they are longest."""
    with (
        decoded(open_unpacked(source, reading.limits), reading.options.encoding) as text,
        body.open("w", encoding="utf-8", newline="") as copy,
    ):
        chunk = text.read(_CHUNK).removeprefix("\ufeff").lstrip()
        layout, row_bytes = "array" if chunk.startswith("[") else "newline_delimited", 0.0
        while chunk:
            ends = chunk.count("}" if layout == "array" else "\n")
            row_bytes = max(row_bytes, copy.write(chunk) / (ends + 1))
            chunk = text.read(_CHUNK)
    return layout, row_bytes


def _records(body: Path, layout: str, fields: str, row_bytes: float) -> Iterator[pa.RecordBatch]:
    query = (
        f"SELECT {fields} FROM read_json_objects($path, format = $layout, ignore_errors = $lines,"
        " compression = 'uncompressed', hive_partitioning = false)"
    )
    # A line that is not JSON then arrives as null, which tells its place exactly.
    given = {"path": glob.escape(str(body)), "layout": layout, "lines": layout != "array"}
    with connect() as connection:
        try:
            rows = 0
            reader = connection.sql(query, params=given).to_arrow_reader(batch_rows(2 * row_bytes))
            for batch in reader:
                if (
                    bad := pc.index(pc.equal(batch[0].fill_null(""), "OBJECT"), False).as_py()
                ) >= 0:
                    raise _malformed(f"Row {rows + bad} is not one whole JSON object.")
                rows += len(batch)
                yield batch
        except (duckdb.InvalidInputException, OSError) as error:
            if "maximum_object_size" in str(error):
                raise _malformed("A record is over 16 MB long.") from error
            if "Invalid Input" in str(error):
                raise _malformed("The JSON is malformed or cut short.") from error
            raise


def _by_key(keys: pa.Array, first_row: int) -> Iterator[tuple[str, Ints, Ints]]:
    """Each key with its places among the batch's values, and the rows that those belong to."""
    encoded = pc.dictionary_encode(pc.utf8_trim_whitespace(keys.flatten()))
    codes, owners = np.asarray(encoded.indices), np.asarray(pc.list_parent_indices(keys))
    order, end = np.argsort(codes, kind="stable"), 0
    for key, count in zip(encoded.dictionary.to_pylist(), np.bincount(codes), strict=True):
        places, end = order[end : end + count], end + count
        rows = owners[places]
        if len(twice := rows[1:][np.diff(rows) == 0]):
            raise InputError(
                "duplicate_column",
                f"Row {first_row + twice[0]} has the key {key!r} more than once.",
                hint="Give each column its own name.",
            )
        yield key, places, rows


def _converters(
    surveys: dict[str, Survey], kinds: dict[str, set[str]], reading: Reading
) -> dict[str, Converter]:
    """Strings stay text, as in Parquet. A key of mixed types is typed like a column of a CSV."""
    fixed: dict[str, Converter] = {}
    for key, found in kinds.items():
        if found == {"ARRAY"} and "vector" in surveys[key].forms:
            fixed[key] = to_vectors
        elif found & {"ARRAY", "OBJECT"}:
            fixed[key] = lambda cells: cells.cast(pa.binary())
    fixed = {key: convert for key, convert in fixed.items() if key not in reading.options.types}
    strings = [key for key, found in kinds.items() if found == {"VARCHAR"}]
    as_text = {*reading.as_text, *strings, *fixed}
    return all_converters(dict(surveys), "\t", reading.options, as_text) | fixed


def _is_wrapped_table(surveys: dict[str, Survey], kinds: dict[str, set[str]]) -> bool:
    """Whether a lone record is `{"data": [...]}` or a dict of columns, and not a row to score."""
    nested = [key for key, found in kinds.items() if found & {"ARRAY", "OBJECT"}]
    return len(nested) == len(kinds) and any("vector" not in surveys[key].forms for key in nested)


def _malformed(message: str) -> InputError:
    return InputError(
        "malformed_json",
        message,
        hint="Write one object on each line, as pandas does with "
        'to_json(orient="records", lines=True).',
    )
