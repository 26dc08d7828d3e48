"""Finds a delimited file's separator and header row.

DuckDB's sniffer is not used for this: it takes a line that starts with `#` for a comment, and all
lines above a ragged row for a title, and drops them without a word.
"""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from fairhead.data.options import ReadOptions
from fairhead.data.values import BLANKS, MARKERS, NUMBER, show_some
from fairhead.errors import InputError

# Among equally good fits the first wins: commas are the likeliest to be part of a value.
_SEPARATORS = ("\t", ";", "|", ",")


@dataclass(frozen=True)
class Header:
    separator: str
    names: tuple[str, ...]
    lines: int
    """Those above the rows: the header's, if there is one, and any titles."""


@dataclass(frozen=True)
class _Row:
    cells: list[str]
    line: int

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))


def find_header(lines: Sequence[str], options: ReadOptions) -> Header:
    separator = options.separator or _find_separator(lines)
    rows = _rows(lines, separator)
    if not rows:
        raise InputError("empty_dataset", "The file is empty.", hint="Send a header and rows.")
    has_header = options.columns is None if options.header is None else options.header
    if has_header:
        names, last_line = _read_header(rows, options)
    else:
        names, last_line = _skip_titles(rows, options)
    if options.columns is not None:
        if len(options.columns) != len(names):
            raise InputError(
                "wrong_column_count",
                f"The option columns has {len(options.columns)} names, but the rows have "
                f"{len(names)} cells with {separator!r} as the separator.",
                field="columns",
                hint="Name every column, or set the option delimiter.",
            )
        names = [name.strip() for name in options.columns]
    return Header(separator, tuple(names), last_line)


def _find_separator(lines: Sequence[str]) -> str:
    fits = {separator: _fit(_rows(lines, separator)) for separator in _SEPARATORS}
    separator = max(fits, key=fits.__getitem__)
    if fits[separator]:
        return separator
    return " " if _fit(_rows(lines, " ")) == len(_rows(lines, " ")) else ","


def _read_header(rows: Sequence[_Row], options: ReadOptions) -> tuple[list[str], int]:
    widest = sorted(row.filled for row in rows)[len(rows) * 3 // 4]
    start = next((i for i, row in enumerate(rows) if not _is_title(row, widest)), 0)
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
    return header.cells, header.line


def _skip_titles(rows: Sequence[_Row], options: ReadOptions) -> tuple[list[str], int]:
    """A sparse line may be a row, so a title has no separator, or one word above numbers."""

    def is_title(index: int) -> bool:
        row, full = rows[index], [row for row in rows[index + 1 :] if row.filled > 1]
        return len(row.cells) == 1 or (row.filled == 1 and _has_word_over_numbers(row, full))

    start = next((index for index in range(len(rows)) if not is_title(index)), 0)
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
    return names, rows[start - 1].line if start else 0


def _rows(lines: Sequence[str], separator: str) -> list[_Row]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=separator != " ")
    rows = [_Row([cell.strip() for cell in cells], reader.line_num) for cells in reader]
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
    named = [(i, name) for i, name in enumerate(header.cells) if name]
    rows = _rows_like(header, below)
    numbered = [name for _, name in named if _is_number(name)]
    if numbered and not _are_a_series(numbered):
        return True
    if len(numbered) > 2:
        return False
    recurring = sum(any(row[i] == name for row in rows) for i, name in named)
    return recurring * 2 > len(named)


def _is_number(cell: str) -> bool:
    return bool(re.fullmatch(rf"{NUMBER}|-?[\d,.]*\d", cell))


def _are_a_series(names: Sequence[str]) -> bool:
    """Numbers that do serve as names: positions, years, wavelengths."""
    if not all(name.isdecimal() and len(name) < 10 for name in names):
        return False
    values = [int(name) for name in names]
    steps = {b - a for a, b in pairwise(values)}
    even = len(values) > 3 and len(steps) == 1 and min(steps) > 0
    return even or (values[0] <= 1 and steps <= {1}) or all(1900 <= v <= 2100 for v in values)
