"""Reads CSV and its relatives. The cells wait on disk until all have been seen, and are then typed.

The separator and the header row are found here too. DuckDB's sniffer takes a line that starts with
`#` for a comment, and all lines above a ragged row for a title, and drops them without a word.
"""

import glob
import mmap
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.util import find_spec, module_from_spec
from itertools import pairwise
from pathlib import Path
from typing import IO, Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairhead.common.errors import InputError
from fairhead.data.options import TYPED_FRACTIONS, ReadOptions
from fairhead.data.readers.base import (
    ReadContext,
    batch_rows,
    check_width,
    connect,
    keep_untrimmed,
    not_text,
    read_ahead,
    transcoding,
    without_index,
)
from fairhead.data.readers.cell_types import TextColumns
from fairhead.data.readers.stacks import Cells
from fairhead.data.values import BLANKS, MARKERS, NUMBER, show_some, trim

_LONGEST_LINE = 2_000_000
_SAMPLE_ROWS = 100
_MOST_TITLES = 3
_CHUNK = 1 << 17
_BLANK_LINE = re.compile(r"\n[^\S\n]+(?=\n|$)")
_QUOTING_HINT = 'Put "quotes" around a value that holds the separator, and double a quote inside.'
# Among equally good fits the first wins: commas are the likeliest to be part of a value.
_SEPARATORS = ("\t", ";", "|", ",")


def _own_csv_module() -> Any:
    """A second copy of Python's parser. Its limit on a cell's length is kept in the module, and
    the one in `csv` belongs to the host program."""
    spec = find_spec("_csv")
    assert spec
    assert spec.loader
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    module.field_size_limit(_LONGEST_LINE)
    return module


_csv = _own_csv_module()


@dataclass(frozen=True)
class Header:
    separator: str
    names: tuple[str, ...]
    lines: int
    """Those above the rows: the header's, if there is one, and any that are skipped."""


@dataclass(frozen=True)
class _Row:
    cells: list[str]
    line: int

    @cached_property
    def filled(self) -> int:
        return len(self.cells) - self.cells.count("")


def read_csv(
    source: Path, context: ReadContext, fractions: Mapping[int, int] | None = None
) -> Iterator[pa.RecordBatch]:
    """For a workbook, `fractions` gives each column's last row that holds a fraction."""
    context.options.refuse_for("CSV", "columns", "header", "delimiter", "encoding")
    body = context.scratch / "rows.csv"
    header, row_bytes = _copy_rows(source, body, context)
    for place, name in enumerate(header.names):
        if fractions and fractions.get(place, -1) >= header.lines:
            context.formats[name] = TYPED_FRACTIONS
    if context.options.skip_footer:
        _cut_footer(body, context.options.skip_footer, header.separator)
    step = batch_rows(row_bytes + 8 * len(header.names))
    columns = TextColumns(context, header.separator)
    with (context.scratch / "cells").open("w+b") as spool:
        used, batches = _scan(body, header, step, columns, spool)
        body.unlink()
        if not columns.scans:
            return
        # A spreadsheet's empty margin is dropped, and so is the row index of pandas or R.
        names = without_index([header.names[place] for place in used])
        columns.scans = {name: columns.scans[name] for name in names}
        context.headers.append(names)
        columns.settle()
        spool.seek(0)
        for cells in Cells.load_all(spool, batches):
            if not context.is_prose and _has_padded_separators(cells):
                context.is_prose.update(dict.fromkeys(names, False))
            written = cells.only(used[-len(names) :])
            yield keep_untrimmed(columns.convert(written.map(_trim)), written.column, context)


def _scan(
    body: Path, header: Header, step: int, columns: TextColumns, spool: IO[bytes]
) -> tuple[list[int], int]:
    """Shows the cells to `columns`, and saves them, without the empty rows, in `spool`. Returns
    the places of the columns that have a name or a value, and the number of batches."""
    is_used, count = np.array([bool(name) for name in header.names]), 0
    with read_ahead(_parse(body, header, step)) as batches:
        for batch in batches:
            written = Cells.of(batch.columns)
            cells = written.map(_trim)
            _refuse_second_header(cells, header)
            is_filled = np.asarray(cells.stack.values.is_valid())
            is_used |= cells.stack.has(is_filled)
            if cells.stack.has(~is_filled).all():
                written = written.rows(cells.spread(is_filled).max(axis=0))
            # Trimming may have made two values one.
            is_trimmed = pc.any(pc.not_equal(cells.stack.values, written.stack.values)).as_py()
            columns.see(header.names, cells.stack.distinct() if is_trimmed else cells.stack)
            written.save(spool)
            count += 1
    return np.flatnonzero(is_used).tolist(), count


def _has_padded_separators(written: Cells) -> bool:
    """As in `a, b`, where the space is no part of the text. A quoted cell has lost it already."""
    values = written.stack.values
    padded = written.spread(pc.starts_with(values, " ").fill_null(False)).sum(axis=1)
    return bool((2 * padded > written.spread(values.is_valid()).sum(axis=1))[1:].any())


def _copy_rows(source: Path, body: Path, context: ReadContext) -> tuple[Header, float]:
    """Copies the rows below the header to `body`. Returns the header, and a row's size in bytes
    in the part of the file where rows are longest."""
    encoding, skipped = context.options.encoding, context.options.skip_rows or 0
    with transcoding(source, body, encoding) as (text, copy):
        for _ in range(skipped):
            text.readline(_LONGEST_LINE)
        sample, rows = _sample(text, encoding)
        try:
            header = _find_header(sample, context)
        except _csv.Error as error:
            raise InputError(
                "malformed_csv",
                "One of the first rows has a very long value, or a quote that is never closed.",
                hint=_QUOTING_HINT,
            ) from error
        check_width(header.names, context)
        context.limits.check("max_columns", len(header.names) - 1)  # A margin is parsed too.
        row_bytes = sum(map(copy.write, sample[header.lines - skipped :])) / rows
        lines = skipped + len(sample)
        while chunk := text.read(_CHUNK):
            chunk = _tidy(chunk + text.readline(_LONGEST_LINE), encoding)
            lines += (ends := chunk.count("\n"))
            _check_length(chunk[chunk.rfind("\n", 0, -1) + 1 :], lines + (chunk[-1:] != "\n"))
            row_bytes = max(row_bytes, copy.write(chunk) / (ends + 1))
    return header, row_bytes


def _check_length(line: str, number: int) -> None:
    if len(line.encode(errors="replace")) >= _LONGEST_LINE + line.endswith("\n"):
        raise InputError(
            "malformed_csv",
            f"Line {number} is too long: a row must have under {_LONGEST_LINE:,} bytes.",
            hint="Send the table as Parquet, which has no such limit.",
        )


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


def _parse(body: Path, header: Header, step: int) -> Iterator[pa.RecordBatch]:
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
            yield from rows.to_arrow_reader(step)
        except (duckdb.InvalidInputException, OSError) as error:
            # Past the first batch, DuckDB's errors arrive through Arrow as OSError.
            if line := re.search(r"CSV Error on Line: (\d+)", str(error)):
                raise _malformed(str(error), int(line[1]) + header.lines, header) from error
            raise


def _trim(cells: pa.Array) -> pa.Array:
    # DuckDB sees no opening quote after two spaces, as in a file with aligned columns.
    if pc.any(pc.starts_with(cells, "  ")).as_py():
        cells = pc.replace_substring_regex(cells, r'^  +"([^"]*)" *$', r"\1")
    return trim(cells)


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
        f"Line {line} has a misplaced or unclosed quote, or starts a row of over "
        f"{_LONGEST_LINE:,} bytes.",
        hint=_QUOTING_HINT,
    )


def _refuse_second_header(cells: Cells, header: Header) -> None:
    # The first name may carry the second file's byte-order mark.
    places = [place for place, name in enumerate(header.names) if name][1:9]
    is_header = np.array(len(places) > 1)
    for place in places:
        if is_header.any():
            is_name = pc.equal(cells.stack.column(place), header.names[place]).fill_null(False)
            is_header = is_header & np.asarray(is_name)[cells.codes[place]]
    if is_header.any():
        raise InputError(
            "repeated_header",
            "The header appears again among the rows, as it does when files are joined.",
            hint="Keep only the first.",
        )


def _find_header(lines: Sequence[str], context: ReadContext) -> Header:
    """`lines` are the first that the option `skip_rows` leaves."""
    options, skipped = context.options, context.options.skip_rows or 0
    separator = options.separator or _find_separator(lines)
    rows = _rows(lines, separator, skipped)
    if not rows:
        raise InputError("empty_dataset", "The file is empty.", hint="Send a header and rows.")
    # These come first, since a line that is too long is read in pieces, which fit no header.
    widest = max(row.filled for row in rows)
    check_width(next((r for r in rows if not _is_title(r, widest)), rows[0]).cells, context)
    for number, line in enumerate(lines, skipped + 1):
        _check_length(line, number)
    has_header = options.columns is None if options.header is None else options.header
    if has_header:
        start = 0 if options.skip_rows is not None else _count_titles(rows)
        header, below = rows[start], rows[start + 1 :]
        if options.header is None and _looks_like_data(header, below):
            raise InputError(
                "missing_header",
                f"Line {header.line} should name the columns, but looks like data: "
                f"{show_some(header.cells, 5)}.",
                field="columns",
                hint="Name them with the option columns, or have them numbered with header=false. "
                "If that line is the header after all, set header=true.",
            )
        names, last_line = header.cells, header.line
        if _has_row_names(header, below, lines[header.line - skipped :], separator):
            names = ["", *names]
            message = "The header is one name short, so the first column is dropped as row names."
            context.warn("row_names", message)
        elif options.skip_rows is None and options.header is None:
            _check_for_long_title(header, below, context)
    else:
        names, last_line = _number_columns(rows, options)
    if options.columns is None:
        return Header(separator, _rename_repeats(names, context), last_line)
    if len(options.columns) != len(names):
        raise InputError(
            "wrong_column_count",
            f"The option columns has {len(options.columns)} names, but the rows have "
            f"{len(names)} cells with {separator!r} as the separator.",
            field="columns",
            hint="Name every column, or set the option delimiter.",
        )
    return Header(separator, tuple(name.strip() for name in options.columns), last_line)


def _find_separator(lines: Sequence[str]) -> str:
    fits = {separator: _fit(_rows(lines, separator)) for separator in _SEPARATORS}
    separator = max(fits, key=fits.__getitem__)
    if fits[separator]:
        return separator
    # R's header is one name short.
    rows = _rows(lines, " ")[lines[0].startswith('"') :] if lines else []
    return " " if rows and _fit(rows) == len(rows) else ","


def _count_titles(rows: Sequence[_Row]) -> int:
    """A line with few names may be a title, or a header with empty names."""
    widest = sorted(row.filled for row in rows)[len(rows) * 3 // 4]
    start = next((i for i, row in enumerate(rows) if not _is_title(row, widest)), 0)
    title, header, below = rows[start - 1], rows[start], rows[start + 1 :]
    if start and len(title.cells) > 1 and not title.cells[0].startswith("#"):
        is_apart = title.filled == 1 or len(title.cells) < len(header.cells)
        is_apart |= header.line > title.line + 1
        is_header = is_apart or _has_word_over_numbers(header, below)
        if not is_header or _count_recurring(header, below) or _looks_like_data(header, below):
            raise InputError(
                "ambiguous_header",
                f"Line {title.line} may be a title, or a header with empty names: "
                f"{show_some(title.cells, 5)}.",
                field="skip_rows",
                hint=f"Set the option skip_rows to {title.line}. If that line is the header, also "
                "name the columns with the option columns.",
            )
    return start


def _check_for_long_title(taken: _Row, below: Sequence[_Row], context: ReadContext) -> None:
    """A title of several cells passes for the header, until the true header is seen under it."""
    for number, header in enumerate(below[:_MOST_TITLES]):
        names, rows = header.cells, below[number + 1 :]
        if len(_rows_like(header, rows)) * 2 <= len(rows) or any(map(_is_number, names)):
            continue
        if header.filled + (not names[0]) < rows[0].filled:
            continue
        is_named_later = any(b and not a for a, b in zip(taken.cells[1:], names[1:], strict=False))
        fits = len(taken.cells) == len(names) and not is_named_later
        # If it fits, words among numbers are judged later, from whole columns.
        is_header = not fits and _has_word_over_numbers(header, rows)
        recurs = _count_recurring(header, rows) or any(row.cells == names for row in rows)
        if recurs or not (is_header or _is_over_categories(header, rows)):
            return
        message = (
            f"Line {taken.line} may be a title ({show_some(taken.cells, 5)}), and line "
            f"{header.line} the header ({show_some(names, 5)})."
        )
        hint = f"If so, set the option skip_rows to {header.line - 1}."
        if not fits:
            raise InputError("ambiguous_header", message, field="skip_rows", hint=hint)
        if not number:
            context.warn("possible_title", f"{message} {hint}")
        return


def _is_over_categories(header: _Row, below: Sequence[_Row]) -> bool:
    """Whether two of its words stand above columns that repeat a few values many times."""
    rows, missing = _rows_like(header, below), (*BLANKS, *MARKERS)
    places = [at for at, name in enumerate(header.cells) if name.lower() not in missing]
    return sum(0 < 10 * len({row[at] for row in rows}) <= len(rows) for at in places) >= 2


def _has_row_names(
    header: _Row, below: Sequence[_Row], lines: Sequence[str], separator: str
) -> bool:
    """R's `write.table` starts each row with a name of its own, and the header with none.

    Between commas, only R's quotes tell that from a number with an unquoted comma in it.
    """
    rows = [row.cells for row in below[:20]]
    return (
        {len(row) for row in rows} == {len(header.cells) + 1}
        and len({row[0] for row in rows}) == len(rows)
        and any(row[-1] for row in rows)
        and (separator != "," or lines[0].startswith('"'))
    )


def _rename_repeats(names: Sequence[str], context: ReadContext) -> tuple[str, ...]:
    """As pandas does: `score`, `score.1`, `score.2`."""
    taken, seen, renamed = set(names), Counter[str](), []
    for name in names:
        new = name
        while name and seen[name] and new in taken:
            new = f"{name}.{seen[name]}"
            seen[name] += 1
        seen[name] = seen[name] or 1
        taken.add(new)
        renamed.append(new)
    if changed := [new for name, new in zip(names, renamed, strict=True) if new != name]:
        message = (
            f"The header repeats a name, so the later columns are called {show_some(changed)}."
        )
        context.warn("renamed_column", message)
    return tuple(renamed)


def _number_columns(rows: Sequence[_Row], options: ReadOptions) -> tuple[list[str], int]:
    """For a file without a header. Returns names by position, and the number of title lines.

    A sparse line may be a row, so a title must have no separator, or be one word above numbers.
    """

    def is_title(index: int) -> bool:
        row, full = rows[index], [row for row in rows[index + 1 :] if row.filled > 1]
        return len(row.cells) == 1 or (row.filled == 1 and _has_word_over_numbers(row, full))

    candidates = range(len(rows) if options.skip_rows is None else 0)
    start = next((index for index in candidates if not is_title(index)), 0)
    first, below = rows[start], rows[start + 1 :]
    is_named = first.cells == options.columns or _has_word_over_numbers(first, below)
    if options.header is None and is_named:
        raise InputError(
            "unexpected_header",
            f"Line {first.line} looks like a header: {show_some(first.cells, 5)}.",
            field="header",
            hint="Set header=true to put the option columns in its place, or header=false if it "
            "is a row.",
        )
    names = [f"column_{position}" for position in range(len(first.cells))]
    return names, rows[start - 1].line if start else options.skip_rows or 0


def _rows(lines: Sequence[str], separator: str, skipped: int = 0) -> list[_Row]:
    reader = _csv.reader(lines, delimiter=separator, skipinitialspace=separator != " ")
    rows = [_Row(list(map(str.strip, cells)), skipped + reader.line_num) for cells in reader]
    return [row for row in rows if row.filled]


def _fit(rows: Sequence[_Row]) -> int:
    """How many rows the separator cuts into the same number of cells, if it cuts most at all."""
    widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
    return max(widths.values()) if rows and widths.total() * 2 >= len(rows) else 0


def _is_title(row: _Row, widest: int) -> bool:
    first = row.cells[0]
    is_comment = first.startswith("#") and row.filled < widest
    return is_comment or (bool(first) and row.filled * 2 <= widest)


def _rows_like(header: _Row, below: Sequence[_Row]) -> list[list[str]]:
    return [r.cells for r in below if len(r.cells) == len(header.cells) and r.cells != header.cells]


def _has_word_over_numbers(header: _Row, below: Sequence[_Row]) -> bool:
    rows = _rows_like(header, below)
    return any(
        not _is_number(name)
        and name.lower() not in (*BLANKS, *MARKERS)
        and sum(_is_number(row[i]) for row in rows) > 0.9 * len(rows)
        for i, name in enumerate(header.cells)
    )


def _looks_like_data(header: _Row, below: Sequence[_Row]) -> bool:
    if _has_word_over_numbers(header, below):
        return False
    numbered = [name for name in header.cells if _is_number(name)]
    if numbered and not _are_a_series(numbered):
        return True
    return len(numbered) <= 2 and _count_recurring(header, below) * 2 > header.filled


def _count_recurring(header: _Row, below: Sequence[_Row]) -> int:
    """How many of the names are also values of their own column."""
    rows = _rows_like(header, below)
    return sum(any(row[i] == name for row in rows) for i, name in enumerate(header.cells) if name)


def _is_number(cell: str) -> bool:
    return bool(re.fullmatch(rf"{NUMBER}|-?[$€£]?[\d,.]*\d%?", cell))


def _are_a_series(names: Sequence[str]) -> bool:
    """Numbers that do serve as names: positions, years, wavelengths."""
    if not all(name.isdecimal() and len(name) < 10 for name in names):
        return False
    values = [int(name) for name in names]
    steps = {b - a for a, b in pairwise(values)}
    even = len(values) > 3 and len(steps) == 1 and min(steps) > 0
    return even or (values[0] <= 1 and steps <= {1}) or all(1900 <= v <= 2100 for v in values)
