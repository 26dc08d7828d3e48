"""Refuses a first or last row that is not data, and warns of columns that need an option."""

import math
import re
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from fairhead.common.arrays import Floats
from fairhead.common.errors import InputError, Notice
from fairhead.data.options import ReadOptions
from fairhead.data.profile import ColumnProfile, ColumnStats, is_numeric
from fairhead.data.values import MARKERS, matches, show, show_some, without_markers

_NUMERAL = r"[-+(\x{2212}]*\p{Sc}? ?[-+]?[.,]?\p{Nd}[\p{Nd},.'\pZ]*([eE][-+]?\d+)?[-%)\p{Sc}]?"
_TOTAL = re.compile(r"(?i)(grand |sub-?)?(totals?|sum|summe|gesamt|average|mean)( ?[:(].*)?")
_SUMMARY = re.compile(r"(?i)(totals?|all)\b.*|overall|median|count")
"""These may also be names, so they count only in a column whose other values repeat."""
_NOTE = re.compile(r"(?i)[*#©†]|(sources?|notes?|generated|exported|total|end)\b|\(?\d+ rows")
_REPEATED_DIGITS = [
    float(digit * n + end) for digit in "789" for n in range(3, 10) for end in ("", ".9")
]
_MISSING_CODES = np.sort([-99, -99.9, *_REPEATED_DIGITS, *(-code for code in _REPEATED_DIGITS)])
_FEW = 3
_MANY = 10


@dataclass
class _EdgeRow:
    """The first or the last row, gathered column by column."""

    cells: list[object] = field(default_factory=list)
    """Those with a value."""
    words: int = 0
    numbers: int = 0
    """Both count only the cells in columns of numbers."""
    is_total: bool = False
    has_remark: bool = False

    def see_number(self, cell: float, stats: ColumnStats) -> None:
        self.numbers += 1
        if math.isfinite(cell) and math.isclose(2 * cell, stats.sum, rel_tol=1e-6):
            sizes = np.abs(np.asarray(stats.values, dtype=np.float64))
            # In a sparse column of counts, a 2 beside two 1s is chance and no total.
            self.is_total |= stats.counts[sizes > 0].sum() > _MANY and abs(cell) >= sizes.max()

    def see_text(self, cell: str, stats: ColumnStats, among_numbers: bool) -> None:
        is_word = among_numbers and not matches(pa.array([cell]), _NUMERAL)[0]
        self.words += is_word
        self.numbers += among_numbers and not is_word
        if stats.count(cell) <= 1 and (rows := stats.counts.sum()) > _FEW:
            repeats = 2 * len(stats.values) < rows
            is_total = _TOTAL.fullmatch(cell) or (repeats and _SUMMARY.fullmatch(cell))
            self.is_total |= bool(is_total) and not self.cells
            self.has_remark |= bool(is_word or (repeats and " " in cell) or _NOTE.match(cell))

    @property
    def is_words(self) -> bool:
        return self.words > 0 and not self.numbers


class Inspection:
    """Sees a table's columns one by one, and then judges its first and last rows."""

    def __init__(self) -> None:
        self.warnings: list[Notice] = []
        self._first, self._last = _EdgeRow(), _EdgeRow()
        self._columns = 0

    def see(self, column: ColumnProfile, stats: ColumnStats) -> None:
        self._columns += 1
        is_number, among_numbers = is_numeric(column), False
        if is_number:
            self._look_for_missing_codes(column.name, np.asarray(stats.values, dtype=np.float64))
        elif column.type == "text" and not (column.format and column.format.text):
            among_numbers = self._look_for_numbers(column.name, stats)
            self._look_for_subtotals(column.name, stats)
        for edge, cell in ((self._first, stats.first), (self._last, stats.last)):
            if cell is None or str(cell).lower() in MARKERS:
                continue
            if is_number:
                edge.see_number(float(cell), stats)
            elif column.type == "text":
                edge.see_text(cell, stats, among_numbers)
            edge.cells.append(cell)

    def check_edges(self, options: ReadOptions, *, is_text_file: bool) -> None:
        """Words among numbers are a sign only in a text file or a workbook."""
        first, last = self._first, self._last
        if is_text_file and options.skip_rows != 0 and options.header is None:
            if first.is_words or first.is_total:
                words = "a second header, the header under a title, or a row of units"
                what = "totals" if first.is_total else words
                raise InputError(
                    "second_header",
                    f"The first row looks like {what}: {show_some(first.cells, 5)}.",
                    field="skip_rows",
                    hint="If it names the columns, set the option skip_rows to the number of lines "
                    "above it. Otherwise skip it too, and name the columns with the option "
                    "columns. If it is data, set header=true.",
                )
            if not first.cells and self._columns > 1:
                message = "The first row has only markers such as '-', and may be a row of units."
                self.warnings.append(Notice("empty_first_row", message))
        is_note = last.has_remark and len(last.cells) == 1 and self._columns > 1
        is_footer = last.is_total or is_note or (is_text_file and last.is_words)
        if is_footer and options.skip_footer != 0:
            raise InputError(
                "footer_row",
                f"The last row looks like {'totals' if last.is_total else 'a footnote'}: "
                f"{show_some(last.cells, 5)}.",
                field="skip_footer",
                hint=f"Set the option skip_footer to {(options.skip_footer or 0) + 1}, or higher "
                "for a longer footer, to leave it out. If it is data, set skip_footer to 0.",
            )

    def _look_for_subtotals(self, name: str, stats: ColumnStats) -> None:
        totals = stats.values.filter(matches(stats.values, r"(?i)(grand |sub-? ?)?totals?"))
        if inner := [
            cell for cell in totals.to_pylist() if stats.count(cell) > (cell == stats.last)
        ]:
            message = (
                f"Column {name!r} has rows called {show_some(inner)}, which are read as data. "
                "If they sum up other rows, remove them from the file."
            )
            self.warnings.append(Notice("possible_totals", message))

    def _look_for_missing_codes(self, name: str, values: Floats) -> None:
        nearest = _MISSING_CODES.take(np.searchsorted(_MISSING_CODES, values), mode="clip")
        for code in values[values == nearest]:
            # Surveys give other reasons for a gap the codes beside it, such as -998.
            others = values[np.abs(values - code) > _FEW]
            if len(others) > 1 and (others / code < 0.2).all():
                written = int(code) if code.is_integer() else float(code)
                self._suggest_missing(name, [written], "far from its other values")

    def _look_for_numbers(self, name: str, stats: ColumnStats) -> bool:
        """Whether a column of text holds numbers in all but a few cells."""
        is_numeral = matches(stats.values, _NUMERAL)
        is_word = np.asarray(without_markers(stats.values).is_valid()) & ~is_numeral
        if is_numeral.sum() > 2 * _MANY and is_word.sum() <= _FEW:
            if words := stats.values.filter(is_word).to_pylist():
                self._suggest_missing(name, words, "among numbers")
            elif len(signed := stats.values.filter(matches(stats.values, r"\(.*\)|.+-"))):
                message = (
                    f"Column {name!r} is text, because of cells such as {show(signed[0].as_py())}. "
                    f"If those are negative numbers, set the option types to {name}:number."
                )
                self.warnings.append(Notice("possible_negatives", message))
        odd, numerals = stats.counts[is_word].sum(), stats.counts[is_numeral].sum()
        return bool(odd <= _FEW <= numerals and odd < numerals)

    def _suggest_missing(self, name: str, values: list[object], where: str) -> None:
        message = (
            f"Column {name!r} has {show_some(values)} {where}. If that stands for a missing value, "
            f"upload the file with the option missing, as in missing={str(values[0])[:60]}."
        )
        self.warnings.append(Notice("possible_missing_code", message))
