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

from fairhead.common.errors import InputError
from fairhead.data.options import ReadOptions
from fairhead.data.readers.base import ReadContext
from fairhead.data.values import BLANKS, MARKERS, NUMBER, show_some

# Among equally good fits the first wins: commas are the likeliest to be part of a value.
_SEPARATORS = ("\t", ";", "|", ",")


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

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))


def find_header(lines: Sequence[str], context: ReadContext) -> Header:
    """`lines` are the first that the option `skip_rows` leaves."""
    options, skipped = context.options, context.options.skip_rows or 0
    separator = options.separator or _find_separator(lines)
    rows = _rows(lines, separator, skipped)
    if not rows:
        raise InputError("empty_dataset", "The file is empty.", hint="Send a header and rows.")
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
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=separator != " ")
    rows = [_Row([cell.strip() for cell in cells], skipped + reader.line_num) for cells in reader]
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
