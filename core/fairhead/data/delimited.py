"""Reads CSV and its relatives: once to type the columns, and again to convert them."""

import csv
import glob
import io
import re
from collections.abc import Collection, Iterator
from functools import reduce
from itertools import chain, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from fairhead.data.cell_types import Survey, choose_converters, declared_converters
from fairhead.data.columns import batch_rows, check_names
from fairhead.data.header import SAMPLE_LINES, Header, find_header
from fairhead.data.options import ReadOptions
from fairhead.data.values import trim
from fairhead.errors import InputError

_LONGEST_LINE = 4_000_000
_QUOTING_HINT = 'Put "quotes" around a value that holds the separator, and double a quote inside.'


def read_delimited(
    stream: IO[bytes], scratch: Path | None, options: ReadOptions, *, as_text: Collection[str] = ()
) -> Iterator[pa.RecordBatch]:
    with TemporaryDirectory(dir=scratch) as folder:
        body = Path(folder) / "rows.csv"
        header = _copy_rows(stream, body, options)
        surveys = [Survey() for _ in header.names]
        for cells in _cells(body, header):
            for survey, column in zip(surveys, cells, strict=True):
                survey.see(column)
        kept = _kept_columns(header, surveys)
        declared = {*as_text, *options.types}
        typed = {name: surveys[i] for name, i in kept.items() if name not in declared}
        converters = choose_converters(typed, header.separator, options.decimal)
        converters |= declared_converters(
            options, {name: surveys[i] for name, i in kept.items()}, header.separator
        )
        for cells in _cells(body, header):
            yield pa.record_batch(
                {
                    name: converters[name](cells[i]) if name in converters else cells[i]
                    for name, i in kept.items()
                }
            )


def _copy_rows(stream: IO[bytes], body: Path, options: ReadOptions) -> Header:
    """Leaves DuckDB the rows below the header, in UTF-8 with one kind of line ending."""
    try:
        with (
            io.TextIOWrapper(stream, encoding=options.encoding) as text,
            body.open("w", encoding="utf-8", newline="") as copy,
        ):
            lines = _lines(text, options.encoding)
            sample = [line.removeprefix("\ufeff") for line in islice(lines, 1)]
            sample += islice(lines, SAMPLE_LINES - 1)
            header = find_header(sample, options)
            copy.writelines(chain(sample[header.lines :], lines))
    except UnicodeError as error:
        raise _not_text(options.encoding) from error
    except csv.Error as error:
        raise InputError(
            "malformed_csv",
            "One of the first rows has a very long value, or a quote that is never closed.",
            hint=_QUOTING_HINT,
        ) from error
    return header


def _lines(text: IO[str], encoding: str) -> Iterator[str]:
    while line := text.readline(_LONGEST_LINE):
        if "\0" in line:
            raise _not_text(encoding, ": it holds NUL bytes")
        yield "\n" if line.isspace() else line


def _not_text(encoding: str, detail: str = "") -> InputError:
    return InputError(
        "wrong_encoding",
        f"The file is not {encoding.upper()} text{detail}.",
        field="encoding",
        hint='Save it as UTF-8, or set the option encoding. Excel writes "CSV" as cp1252 in '
        'western Europe and the Americas, and "Unicode Text" as utf-16.',
    )


def _cells(body: Path, header: Header) -> Iterator[list[pa.Array]]:
    """Trimmed text by column, in batches, without the empty rows."""
    width = len(header.names)
    with duckdb.connect(config={"threads": 1, "temp_directory": ""}) as connection:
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
            )
            for batch in rows.to_arrow_reader(batch_rows(width)):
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
    if header.names[used[0]] in ("", "Unnamed: 0") and len(used) > 1:
        used = used[1:]
    check_names([header.names[i] for i in used])
    return {header.names[i]: i for i in used}
