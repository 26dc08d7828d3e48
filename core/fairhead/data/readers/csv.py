"""Reads CSV and its relatives: once to type the columns, and again to convert them."""

import csv
import glob
import mmap
import re
from collections.abc import Iterator
from functools import reduce
from pathlib import Path
from typing import IO

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from fairhead.common.errors import InputError
from fairhead.data.readers.base import (
    ReadContext,
    batch_rows,
    connect,
    not_text,
    transcoding,
    without_index,
)
from fairhead.data.readers.cell_types import TextColumns
from fairhead.data.readers.csv_header import Header, find_header
from fairhead.data.values import trim

_LONGEST_LINE = 2_000_000
_SAMPLE_ROWS = 100
_CHUNK = 1 << 17
_BLANK_LINE = re.compile(r"\n[^\S\n]+(?=\n|$)")
_QUOTING_HINT = 'Put "quotes" around a value that holds the separator, and double a quote inside.'


def read_csv(source: Path, context: ReadContext) -> Iterator[pa.RecordBatch]:
    context.options.refuse_for("CSV", "columns", "header", "delimiter", "encoding")
    body = context.scratch / "rows.csv"
    header, row_bytes = _copy_rows(source, body, context)
    if context.options.skip_footer:
        _cut_footer(body, context.options.skip_footer, header.separator)
    step = batch_rows(row_bytes + 8 * len(header.names))
    named = {name: position for position, name in enumerate(header.names) if name}
    columns, used = TextColumns(context, header.separator), set(named.values())
    for cells in _cells(body, header, step):
        used.update(i for i, column in enumerate(cells) if column.null_count < len(column))
        for name, position in named.items():
            columns.see(name, cells[position])
    if not columns.scans:
        return
    # A spreadsheet's empty margin is dropped, and so is the row index of pandas or R.
    names = without_index([header.names[position] for position in sorted(used)])
    columns.scans = {name: columns.scans[name] for name in names}
    context.headers.append(names)
    columns.settle()
    for cells in _cells(body, header, step):
        yield columns.convert({name: cells[position] for name, position in named.items()})


def _copy_rows(source: Path, body: Path, context: ReadContext) -> tuple[Header, float]:
    """Copies the rows below the header to `body`. Returns the header, and a row's size in bytes
    in the part of the file where rows are longest."""
    encoding, skipped = context.options.encoding, context.options.skip_rows or 0
    with transcoding(source, body, encoding) as (text, copy):
        for _ in range(skipped):
            text.readline(_LONGEST_LINE)
        sample, rows = _sample(text, encoding)
        try:
            header = find_header(sample, context)
        except csv.Error as error:
            raise InputError(
                "malformed_csv",
                "One of the first rows has a very long value, or a quote that is never closed.",
                hint=_QUOTING_HINT,
            ) from error
        # An index column is dropped later, when the columns are counted exactly.
        context.limits.check("max_columns", len(header.names) - 1)
        row_bytes = sum(map(copy.write, sample[header.lines - skipped :])) / rows
        while chunk := text.read(_CHUNK):
            chunk = _tidy(chunk + text.readline(_LONGEST_LINE), encoding)
            row_bytes = max(row_bytes, copy.write(chunk) / (chunk.count("\n") + 1))
    return header, row_bytes


def _cut_footer(body: Path, lines: int, separator: str) -> None:
    """Empty rows at the very end are not counted, since a user cannot see them."""
    if end := body.stat().st_size:
        with body.open("r+b") as file:
            with mmap.mmap(file.fileno(), 0) as content:
                while end and content[end - 1] in f'\n "{separator}'.encode():
                    end -= 1
                for _ in range(lines):
                    end = max(content.rfind(b"\n", 0, end), 0)
            file.truncate(end)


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
            hint="Mend or remove the line, or set the option delimiter. The options skip_rows and "
            f"skip_footer leave out a title or a footnote. {_QUOTING_HINT}",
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
