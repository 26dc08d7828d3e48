"""Finds rows that are not data, which are refused, and values that may mean missing."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from fairhead.data.options import ReadOptions
from fairhead.data.profile import ColumnProfile, Tally
from fairhead.data.values import MARKERS, matches, show, show_some, without_markers
from fairhead.errors import InputError
from fairhead.notices import Notice

_NUMERAL = (
    r"[-+(\x{2212}]*\p{Sc}? ?[-+]?[.,]?\p{Nd}[\p{Nd},.'\pZ\x{ff0e}]*([eE][-+]?\d+)?[%)\p{Sc}]?"
)
"""Anything that a person would take for a number."""
_TOTAL = re.compile(r"(?i)(grand |sub-?)?(totals?|sum|summe|gesamt|average|mean)( ?[:(].*)?")
_NOTE = re.compile(r"(?i)[*#©†]|(sources?|notes?|generated|exported|total)\b|\(?\d+ rows")
_NINES = (-99, *(sign * (10**digits - 1) for digits in range(3, 10) for sign in (-1, 1)))
_FEW = 3
_ENOUGH_ROWS = 10


@dataclass
class _Edge:
    """The first or the last row."""

    cells: list[object] = field(default_factory=list)
    words: int = 0
    """How many of its cells are words in a column of numbers."""
    numbers: int = 0

    def see(self, cell: object, is_odd: bool, in_numbers: bool) -> None:
        if cell is not None and str(cell).lower() not in MARKERS:
            self.cells.append(cell)
            self.words += in_numbers and is_odd
            self.numbers += in_numbers and not is_odd


class Inspection:
    """Sees a table's columns one by one, and then judges its first and last rows."""

    def __init__(self) -> None:
        self.warnings: list[Notice] = []
        self._first, self._last = _Edge(), _Edge()
        self._totals: str | None = None
        self._has_note = False
        self._columns = 0

    def see(self, column: ColumnProfile, tally: Tally) -> None:
        self._columns += 1
        if column.type in ("integer", "number"):
            self._see_numbers(column.name, tally)
        elif column.type in ("text", "date"):
            self._see_text(column, tally)
        else:
            self._first.see(tally.first, False, False)
            self._last.see(tally.last, False, False)

    def refuse_stray_rows(self, options: ReadOptions, *, has_header: bool) -> None:
        """`has_header` says that the table comes from a text file or a workbook."""
        first, last = self._first, self._last
        is_settled = options.skip_rows == 0 or options.header is not None
        if has_header and first.words and not first.numbers and not is_settled:
            raise InputError(
                "second_header",
                "The first row has words where the others have numbers, as a second header or a "
                f"row of units does: {show_some(first.cells, 5)}.",
                field="skip_rows",
                hint="If it names the columns, set the option skip_rows to the number of lines "
                "above it. If it gives units, skip it too, and name the columns with the option "
                "columns. If it is data, set header=true, or list its words under missing.",
            )
        is_note = self._has_note and len(last.cells) == 1 and self._columns > 1
        is_note |= has_header and last.words > 0 and not last.numbers
        if (self._totals or is_note) and options.skip_footer != 0:
            raise InputError(
                "footer_row",
                f"The last row looks like {self._totals or 'a footnote'}: "
                f"{show_some(last.cells, 5)}.",
                field="skip_footer",
                hint=f"Set the option skip_footer to {(options.skip_footer or 0) + 1}, or higher "
                "for a longer footer, to leave it out. If it is data, set skip_footer to 0.",
            )

    def _see_numbers(self, name: str, tally: Tally) -> None:
        self._first.see(tally.first, False, True)
        self._last.see(tally.last, False, True)
        values = np.asarray(tally.values, dtype=np.float64)
        if tally.last is not None and tally.counts.sum() > _ENOUGH_ROWS and len(values) > 2:
            last = float(tally.last)
            if tally.count(tally.last) <= 1 and math.isclose(2 * last, tally.sum, rel_tol=1e-6):
                is_largest = abs(last) >= np.abs(values).max()
                self._totals = f"the sum of column {name!r}" if is_largest else self._totals
        for code in values[np.isin(values, _NINES)]:
            if len(values) > 2 and np.count_nonzero(values / code > 0.2) == 1:
                self._suggest_missing(name, [int(code)], "far from its other values")

    def _see_text(self, column: ColumnProfile, tally: Tally) -> None:
        is_value = np.asarray(without_markers(tally.values).is_valid())
        is_numeral = matches(tally.values, _NUMERAL)
        is_word = is_value & ~is_numeral
        words, numerals = tally.counts[is_word].sum(), tally.counts[is_numeral].sum()
        in_numbers = bool(words <= _FEW <= numerals and words < numerals)
        is_odd = ~matches(pa.array([tally.first, tally.last], pa.string()), _NUMERAL)
        self._first.see(tally.first, bool(is_odd[0]), in_numbers)
        self._last.see(tally.last, bool(is_odd[1]), in_numbers)
        if 0 < is_word.sum() <= _FEW and is_numeral.sum() > 2 * _ENOUGH_ROWS:
            self._suggest_missing(
                column.name, tally.values.filter(is_word).to_pylist(), "among numbers"
            )
        if tally.last is None or tally.count(tally.last) > 1:
            return
        repeats = column.distinct * 2 < tally.counts.sum()
        if _TOTAL.fullmatch(tally.last) and len(self._last.cells) == 1:
            self._totals = "a row of totals"
        is_sentence = repeats and " " in tally.last
        self._has_note |= bool(is_sentence or _NOTE.match(tally.last) or (in_numbers and is_odd[1]))

    def _suggest_missing(self, name: str, values: Sequence[object], where: str) -> None:
        message = (
            f"Column {name!r} has {show_some(values)} {where}. If that stands for a missing value, "
            f"upload the file with the option missing, as in missing={show(values[0])}."
        )
        self.warnings.append(Notice("possible_missing_code", message))
