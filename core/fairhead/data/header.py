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

from fairhead.data.values import NUMBER, show_some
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
    names = [name for name in header.cells if name]
    numbered = [name for name in names if re.fullmatch(rf"{NUMBER}|-?\d+,\d+", name)]
    if numbered and not _are_positions_or_years(numbered):
        return True
    recurring = sum(
        any(row.cells[i : i + 1] == [name] for row in below if row.cells != header.cells)
        for i, name in enumerate(header.cells)
        if name
    )
    return recurring * 2 > len(names)


def _are_positions_or_years(names: Sequence[str]) -> bool:
    if not all(name.isdecimal() for name in names):
        return False
    values = [int(name) for name in names]
    counting = values[0] <= 1 and all(b == a + 1 for a, b in pairwise(values))
    return counting or all(1900 <= value <= 2100 for value in values)
