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

from fairhead.data.values import BLANKS, MARKERS, NUMBER, show_some
from fairhead.errors import InputError

SAMPLE_LINES = 100
# Among equally good fits the first wins: commas are the likeliest to be part of a value.
_SEPARATORS = ("\t", ";", "|", ",")


@dataclass(frozen=True)
class Header:
    separator: str
    names: tuple[str, ...]
    lines: int
    """Lines up to the header's last, titles included."""


@dataclass(frozen=True)
class _Row:
    cells: list[str]
    line: int

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))


def find_header(lines: Sequence[str]) -> Header:
    fits = {separator: _fit(_rows(lines, separator)) for separator in _SEPARATORS}
    separator = max(fits, key=fits.__getitem__)
    if not fits[separator]:
        separator = " " if _fit(_rows(lines, " ")) == len(_rows(lines, " ")) else ","
    rows = _rows(lines, separator)
    if not rows:
        raise InputError("empty_dataset", "The file is empty.", hint="Send a header and rows.")
    widest = sorted(row.filled for row in rows)[len(rows) * 3 // 4]
    start = next((i for i, row in enumerate(rows) if not _is_title(row, widest)), 0)
    header, below = rows[start], rows[start + 1 :]
    if _looks_like_data(header, below):
        raise InputError(
            "missing_header",
            f"Line {header.line} should name the columns, but looks like data: "
            f"{show_some(header.cells, 5)}.",
            hint="Put a row of column names above the data.",
        )
    return Header(separator, tuple(header.cells), header.line)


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


def _looks_like_data(header: _Row, below: Sequence[_Row]) -> bool:
    named = [(i, name) for i, name in enumerate(header.cells) if name]
    rows = [r.cells for r in below if len(r.cells) == len(header.cells) and r.cells != header.cells]
    for i, name in named:
        is_word = not _is_number(name) and name.lower() not in (*BLANKS, *MARKERS)
        if is_word and sum(_is_number(row[i]) for row in rows) > 0.9 * len(rows):
            return False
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
