"""Reads CSV and its relatives: once to type the columns, and again to convert them."""

import csv
import glob
import re
from collections.abc import Iterator
from functools import reduce
from pathlib import Path
from typing import IO

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from fairhead.data.cell_types import Survey, all_converters
from fairhead.data.columns import INDEX_NAMES, Reading, batch_rows, check_names
from fairhead.data.header import Header, find_header
from fairhead.data.refusals import check_columns
from fairhead.data.sql import connect
from fairhead.data.streams import decoded, not_text, open_unpacked
from fairhead.data.values import trim
from fairhead.errors import InputError

_LONGEST_LINE = 2_000_000
_SAMPLE_ROWS = 100
_CHUNK = 1 << 17
_BLANK_LINE = re.compile(r"\n[^\S\n]+(?=\n|$)")
_QUOTING_HINT = 'Put "quotes" around a value that holds the separator, and double a quote inside.'


def read_delimited(source: Path, reading: Reading) -> Iterator[pa.RecordBatch]:
    reading.options.refuse_for("CSV", *reading.options.model_fields_set - {"sheet"})
    body = reading.scratch / "rows.csv"
    header, row_bytes = _copy_rows(source, body, reading)
    step = batch_rows(row_bytes + 8 * len(header.names))
    surveys = [Survey() for _ in header.names]
    for cells in _cells(body, header, step):
        for survey, column in zip(surveys, cells, strict=True):
            survey.see(column)
    kept = _kept_columns(header, surveys)
    named = {name: surveys[i] for name, i in kept.items()}
    converters = all_converters(named, header.separator, reading.options, reading.as_text)
    for cells in _cells(body, header, step):
        yield pa.record_batch(
            {
                name: converters[name](cells[i]) if name in converters else cells[i]
                for name, i in kept.items()
            }
        )


def _copy_rows(source: Path, body: Path, reading: Reading) -> tuple[Header, float]:
    """Leaves DuckDB the rows below the header, in UTF-8 with one kind of line ending.

    Also gives a row's size in the part of the file where rows are longest.
    """
    encoding = reading.options.encoding
    with (
        decoded(open_unpacked(source, reading.limits), encoding) as text,
        body.open("w", encoding="utf-8", newline="") as copy,
    ):
        sample, rows = _sample(text, encoding)
        try:
            header = find_header(sample, reading.options)
        except csv.Error as error:
            raise InputError(
                "malformed_csv",
                "One of the first rows has a very long value, or a quote that is never closed.",
                hint=_QUOTING_HINT,
            ) from error
        # An index column is dropped later, when the columns are counted exactly.
        check_columns(len(header.names) - 1, reading.limits.max_columns)
        row_bytes = sum(map(copy.write, sample[header.lines :])) / rows
        while chunk := text.read(_CHUNK):
            chunk = _tidy(chunk + text.readline(_LONGEST_LINE), encoding)
            row_bytes = max(row_bytes, copy.write(chunk) / (chunk.count("\n") + 1))
    return header, row_bytes


def _sample(text: IO[str], encoding: str) -> tuple[list[str], int]:
    """The first lines, and about how many rows they make: a quoted value may span lines."""
    lines: list[str] = []
    rows = size = quotes = 0
    while rows < _SAMPLE_ROWS and size < _LONGEST_LINE and (line := text.readline(_LONGEST_LINE)):
        lines.append(_tidy(line if lines else line.removeprefix("\ufeff"), encoding))
        size, quotes = size + len(line), quotes + line.count('"')
        rows += quotes % 2 == 0
    # A stray quote makes the rest look like one row.
    return lines, max(rows, len(lines) // 1000, 1)


def _tidy(lines: str, encoding: str) -> str:
    if "\0" in lines:
        raise not_text(encoding, ": it holds NUL bytes")
    return _BLANK_LINE.sub("\n", f"\n{lines}")[1:]


def _cells(body: Path, header: Header, step: int) -> Iterator[list[pa.Array]]:
    """Trimmed text by column, in batches, without the empty rows."""
    width = len(header.names)
    with connect() as connection:
        try:
            rows = connection.read_csv(
                glob.escape(str(body)),
                sep=header.separator,
                columns={f"c{i}": "VARCHAR" for i in range(width)},
                quotechar='"',
                escapechar='"',
                header=False,
                auto_detect=False,
                strict_mode=True,
                hive_partitioning=False,
                max_line_size=_LONGEST_LINE,
                buffer_size=2 * _LONGEST_LINE,
            )
            for batch in rows.to_arrow_reader(step):
                cells = [trim(_unquote(column)) for column in batch.columns]
                _refuse_second_header(cells, header)
                if all(column.null_count for column in cells):
                    filled = reduce(pc.or_, (column.is_valid() for column in cells))
                    cells = [column.filter(filled) for column in cells]
                yield cells
        except (duckdb.InvalidInputException, OSError) as error:
            # Past the first batch, DuckDB's errors arrive through Arrow as OSError.
            if line := re.search(r"CSV Error on Line: (\d+)", str(error)):
                raise _malformed(str(error), int(line[1]) + header.lines, header) from error
            raise


def _unquote(cells: pa.Array) -> pa.Array:
    """DuckDB sees no opening quote after two spaces, as in a file with aligned columns."""
    if not pc.any(pc.starts_with(cells, "  ")).as_py():
        return cells
    return pc.replace_substring_regex(cells, r'^  +"([^"]*)" *$', r"\1")


def _malformed(error: str, line: int, header: Header) -> InputError:
    if found := re.search(r"Expected Number of Columns: \d+ Found: (\d+)", error):
        amount = "more" if int(found[1]) > len(header.names) else "fewer"
        return InputError(
            "ragged_row",
            f"Line {line} has {amount} cells than the table's {len(header.names)} columns, "
            f"with {header.separator!r} as the separator.",
            hint=f"Mend or remove the line, or set the option delimiter. {_QUOTING_HINT}",
        )
    return InputError(
        "malformed_csv",
        f"Line {line} has a misplaced or unclosed quote, or is over {_LONGEST_LINE:,} bytes long.",
        hint=_QUOTING_HINT,
    )


def _refuse_second_header(cells: list[pa.Array], header: Header) -> None:
    named = [(column, name) for column, name in zip(cells, header.names, strict=True) if name]
    # The first name may carry the second file's byte-order mark.
    same = [pc.equal(column, name) for column, name in named[1:9]]
    if len(same) > 1 and pc.any(reduce(pc.and_, same)).as_py():
        raise InputError(
            "repeated_header",
            "The header appears again among the rows, as it does when files are joined.",
            hint="Keep only the first.",
        )


def _kept_columns(header: Header, surveys: list[Survey]) -> dict[str, int]:
    """Positions by name, without the row index of pandas or R and a spreadsheet's empty margin."""
    used = [i for i, name in enumerate(header.names) if name or surveys[i].has_cells]
    if header.names[used[0]] in INDEX_NAMES and len(used) > 1:
        used = used[1:]
    check_names([header.names[i] for i in used])
    return {header.names[i]: i for i in used}
