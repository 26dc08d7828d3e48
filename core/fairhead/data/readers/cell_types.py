"""Turns columns of text into numbers, booleans or embeddings, judged from all of their cells."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from fairhead.common.errors import InputError
from fairhead.data.options import CellFormat, DecimalMark
from fairhead.data.readers.base import AS_WRITTEN, ReadContext, skip_rows
from fairhead.data.values import (
    BOOLEAN,
    EXPONENT,
    INTEGER,
    MINUS,
    NUMBER,
    WHOLE,
    as_text,
    blank,
    first_alike,
    is_plain,
    is_text,
    matches,
    numbers,
    show,
    without_markers,
    without_values,
)
from fairhead.data.vectors import WRITTEN_VECTOR, parse_vectors

Converter = Callable[[pa.Array], pa.Array]

_SPACES = r" \x{a0}\x{202f}'\x{2019}"
_GROUPED = {
    ".": rf"[+-]?[1-9]\d{{0,2}}([,{_SPACES}]\d{{3}}){{1,5}}(\.\d+)?",
    ",": rf"[+-]?[1-9]\d{{0,2}}([.{_SPACES}]\d{{3}}){{1,5}}(,\d+)?",
}
_FORMS = {
    "boolean": BOOLEAN,
    "integer": INTEGER,
    "plain": NUMBER,
    ".": rf"{NUMBER}|{_GROUPED['.']}",
    ",": rf"[+-]?{WHOLE}(,\d+)?{EXPONENT}|{_GROUPED[',']}",
    "vector": WRITTEN_VECTOR,
}
_WIDER = {"integer": ("plain", ".", ","), "plain": (".",)}
_UNITS = {
    r"^\((\p{Sc}.*)\)$": r"-\1",  # Accountants write ($5) and $(5) for minus five dollars.
    r"^(\p{Sc})\pZ*\((.*)\)$": r"-\1\2",
    r"^([+-]?)\p{Sc}\pZ*([+-]?\.?\d)": r"\1\2",
    r"(\d)\pZ*[\p{Sc}%]$": r"\1",
}
_MOST_CODES = 5000


@dataclass
class ColumnScan:
    """What the cells of one column have shown so far, as its batches are read."""

    forms: set[str] = field(default_factory=lambda: set(_FORMS))
    """Those that every cell has. `.` and `,` stand for numbers with that decimal mark."""
    has_values: bool = False
    has_long_list: bool = False
    """Pairs alone, such as `[18, 25]`, may be intervals."""
    marked: dict[str, str] = field(default_factory=dict)
    """A number with a point and one with a comma, if there are any."""
    may_be_pairs: bool = True
    """Whether every cell with a comma could be a list of two codes, as `1,2` could."""
    units: set[str] = field(default_factory=set)
    is_decorated: bool = False
    """Whether a cell has a unit, or a character outside ASCII."""
    has_trailing_zero: bool = False
    has_few_values: bool = True
    merged_codes: list[str] = field(default_factory=list)
    """Two cells that are one number, such as `410.1` and `410.10`, if there are any."""

    def see(self, cells: pa.Array) -> None:
        if not self.forms:
            return
        written = without_markers(pc.unique(cells)).drop_null()
        values = _bare(written)
        self.has_values |= len(values) > 0
        self.has_few_values &= len(values) <= _MOST_CODES
        self.is_decorated |= values is not written
        self._narrow(values)
        if "vector" in self.forms and not self.has_long_list:
            self.has_long_list = bool(matches(values, r"(?s).*(\w\.?[,\s]+[^,\s\]].*){2}").any())
        if self.decimals and "integer" not in self.forms:
            self._see_marks(values)
        if self.decimals:
            self._see_units(written)

    @property
    def decimals(self) -> set[DecimalMark]:
        """The decimal marks with which every cell is a number."""
        return {mark for mark in (".", ",") if mark in self.forms}

    def _narrow(self, values: pa.Array) -> None:
        proven: set[str] = set()
        for form, pattern in _FORMS.items():
            if form not in self.forms or form in proven:
                continue
            # A few cells rule most forms out at no cost.
            if matches(values[:32], pattern).all() and matches(values, pattern).all():
                proven.update(_WIDER.get(form, ()))
            else:
                self.forms.remove(form)

    def _see_marks(self, values: pa.Array) -> None:
        for mark in {".", ","} - set(self.marked):
            if len(found := values.filter(pc.match_substring(values, mark))):
                self.marked[mark] = found[0].as_py()
        if "," in self.marked and self.may_be_pairs:
            self.may_be_pairs = bool(matches(values, r"\d+(,[1-9]\d*)?").all())
        if self.has_few_values and not self.merged_codes:
            codes = values.filter(matches(values, r".*\.\d{1,3}"))
            self.has_trailing_zero |= bool(matches(codes, ".*0").any())
            if self.has_trailing_zero:
                self.merged_codes = first_alike(codes, pc.ascii_rtrim(codes, "0"))

    def _see_units(self, written: pa.Array) -> None:
        """Dollars beside euros, or `12%` beside `0.12`, are not on one scale."""
        written = written.filter(pc.not_equal(written, "0"))
        if self.is_decorated:
            units = pc.replace_substring_regex(written, r"[^\p{Sc}%\x{ff05}]", "")
            self.units.update(pc.unique(pc.utf8_normalize(units, "NFKC")).to_pylist())
        elif len(written):
            self.units.add("")
        if len(self.units - {""}) > 1 or self.units >= {"", "%"}:
            self.forms.clear()


class TextColumns:
    """Types a file's columns in two passes: `see` for every batch, `settle`, then `convert`."""

    def __init__(self, context: ReadContext, separator: str) -> None:
        self.scans: dict[str, ColumnScan] = {}
        self.converters: dict[str, Converter] = {}
        self._context, self._separator = context, separator
        self._kept_as_written: list[str] = []
        self._proven: set[DecimalMark] = set()
        """The decimal marks that some column's cells leave no doubt about."""

    def see(self, name: str, cells: pa.Array) -> None:
        cells = without_values(cells, self._context.options.missing)
        self.scans.setdefault(name, ColumnScan()).see(cells)

    def settle(self) -> None:
        context = self._context
        context.options.check_types(self.scans)
        skipped = {*context.as_text, *self.converters}
        kinds = dict.fromkeys(skipped, "text") | context.options.types
        scans = {n: s for n, s in self.scans.items() if kinds.get(n) != "text"}
        provers = [s for s in scans.values() if s.marked and len(s.decimals) == 1]
        self._proven = {mark for prover in provers for mark in prover.decimals}
        only_pairs = all(prover.may_be_pairs for prover in provers)
        for name, scan in scans.items():
            if convert := self._converter(name, scan, only_pairs):
                self.converters[name] = convert
            elif name in kinds:
                mark = context.options.decimal or "."
                self.converters[name] = partial(to_numbers, name=name, mark=mark)

    def convert(self, cells: Mapping[str, pa.Array]) -> pa.RecordBatch:
        missing = self._context.options.missing
        text = {name: without_values(cells[name], missing) for name in self.scans}
        typed = {n: without_values(to(text[n]), missing) for n, to in self.converters.items()}
        written = {
            AS_WRITTEN + n: blank(text[n], typed[n].is_null()) for n in self._kept_as_written
        }
        return pa.record_batch(text | typed | written)

    def _converter(self, name: str, scan: ColumnScan, only_pairs: bool) -> Converter | None:
        if not scan.has_values:
            return None
        if "boolean" in scan.forms:
            return lambda cells: _bare(without_markers(cells)).cast(pa.bool_())
        if "vector" in scan.forms and scan.has_long_list:
            return to_vectors
        if (mark := self._decimal_mark(name, scan, only_pairs)) is None:
            return None
        is_assumed = name in self._context.formats and self._context.formats[name].is_assumed
        is_plain_number = mark == "." and "plain" in scan.forms
        may_be_codes = scan.has_trailing_zero or scan.units - {""} or not is_plain_number
        if is_assumed or (may_be_codes and scan.has_few_values):
            self._kept_as_written.append(name)
        if scan.merged_codes and name not in self._context.options.types:
            self._context.warn(
                "merged_codes",
                f"Column {name!r} has both {' and '.join(scan.merged_codes[:2])}, which are "
                f"read as one number. If they are codes, set the option types to {name}:text.",
            )
        if not is_plain_number:
            return partial(to_numbers, name=name, mark=mark)
        kind = pa.int64() if "integer" in scan.forms else pa.float64()
        return partial(_cast, kind=kind, is_decorated=scan.is_decorated)

    def _decimal_mark(self, name: str, scan: ColumnScan, only_pairs: bool) -> DecimalMark | None:
        """None if the column holds no numbers. Records the mark, and warns if it is in doubt."""
        if not (scan.marked and scan.decimals):
            return max(scan.decimals, default=None)
        given, separator, proven = self._context.options.decimal, self._separator, self._proven
        is_declared = name in self._context.options.types
        if given:
            mark, basis, in_doubt = given, "given", False
        elif len(scan.decimals) == 1:
            (mark,), basis = scan.decimals, "proven"
            if mark == separator == "," and "." in proven and not is_declared:
                return None  # Beside decimal points, a quoted "1,2" is a list of codes.
            in_doubt = mark == "," and scan.may_be_pairs and (separator != ";" or "." in proven)
        else:
            mark, basis = _assume_mark(name, scan, proven, only_pairs, separator), "assumed"
            is_usual = mark == "." and ("." in proven or "," not in scan.marked)
            in_doubt = separator == ";" or not is_usual
        if mark not in scan.decimals:
            return None
        marks = "".join(sorted(scan.marked))
        self._context.formats[name] = CellFormat(decimal=mark, basis=basis, marks=marks)
        if in_doubt:
            example = scan.marked[marks[0]]
            value = to_numbers(pa.array([example]), name, mark)[0].as_py()
            self._context.warn(
                "assumed_decimal",
                f"Column {name!r} has cells such as {show(example)}, which is read as "
                f"{value:.15g}. Set the option decimal to confirm or change that, or types to "
                f"{name}:text if they are not numbers.",
            )
        return mark


def _assume_mark(
    name: str, scan: ColumnScan, proven: set[DecimalMark], only_pairs: bool, separator: str
) -> DecimalMark:
    """For a column whose cells, such as `3,089`, all fit both marks.

    `only_pairs` says that the commas behind `proven` could all be those of lists, as in `1,2`.
    """
    # Semicolons are the separator of places that write decimal commas.
    if proven == {","} and (separator == ";" or not only_pairs):
        return ","
    if proven == {"."} or (separator == "," and proven != {","}):
        return "."
    if not proven and separator != ";" and "plain" in scan.forms:
        return "."
    raise InputError(
        "ambiguous_number",
        f"Column {name!r} has numbers such as {show(min(scan.marked.values()))}, where the mark "
        "may separate decimals or thousands.",
        field="decimal",
        hint="Set the option decimal to '.' or ','.",
    )


def apply_options(
    batches: Iterable[pa.RecordBatch], context: ReadContext
) -> Iterator[pa.RecordBatch]:
    """Applies the upload options to a format that has types of its own, such as Parquet."""
    options = context.options
    for batch in skip_rows(batches, options):
        options.check_types(batch.schema.names)
        columns = {
            name: without_values(batch[name], options.missing) for name in batch.schema.names
        }
        for name, kind in options.types.items():
            if kind == "text" and is_plain(columns[name].type):
                columns[name] = as_text(columns[name])
            elif kind == "number" and is_text(columns[name].type):
                parsed = to_numbers(columns[name], name, options.decimal or ".")
                columns[name] = without_values(parsed, options.missing)
        yield pa.record_batch(columns)


def read_like(cells: pa.Array, name: str, like: CellFormat, own: DecimalMark | None) -> pa.Array:
    """Reads a column as `like` says that an earlier file's was read.

    The earlier decimal mark applies unless the cells prove the other one. `own` is the mark that
    was assumed for this file. Text that is no number is returned as it is.
    """
    cells = without_values(cells, like.missing)
    if like.text or not like.number or not is_text(cells.type):
        return cells
    scan = ColumnScan()
    scan.see(cells)
    mark = like.decimal or "."
    if len(scan.decimals) == 1:
        (mark,) = scan.decimals
    elif scan.decimals and scan.marked and not set(scan.marked) & set(like.marks):
        # The earlier file never had this mark, so it does not say what the mark means.
        if own is None and "," in scan.marked:
            return cells
        mark = own or "."
    with suppress(InputError):
        return without_values(to_numbers(cells, name, mark), like.missing)
    return cells


def to_vectors(cells: pa.Array) -> pa.Array:
    return parse_vectors(_bare(without_markers(cells)))


def to_numbers(cells: pa.Array, name: str, mark: DecimalMark) -> pa.Array:
    """As float64, without units and thousands marks. A cell that is no number is refused.

    `(5)` and `5-` are negative. No scan takes them for numbers, so that needs the option `types`.
    """
    text = _bare(without_markers(cells))
    text = pc.replace_substring_regex(text, r"^\((.+)\)$|^(.+)-$", r"-\1\2")
    ungrouped = pc.replace_substring_regex(text, rf"[^\d{mark}+-]", "")
    text = pc.if_else(matches(text, _GROUPED[mark]), ungrouped, text)
    if mark == ",":
        # A point that is left is a stray mark, which must be refused and not read as a decimal one.
        text = pc.replace_substring(pc.replace_substring(text, ".", "'"), ",", ".")
    return pa.array(numbers(text, name, field="types"), from_pandas=True)


def _cast(cells: pa.Array, kind: pa.DataType, is_decorated: bool) -> pa.Array:
    text = without_markers(cells)
    return pc.ascii_ltrim(_bare(text) if is_decorated else text, "+").cast(kind)


def _bare(text: pa.Array) -> pa.Array:
    """With ASCII digits and signs, and no currency or percent sign. Gives `text` itself if it
    is ASCII without those."""
    if not pc.any(pc.match_substring_regex(text, r"[$%]|[^[:ascii:]]")).as_py():
        return text
    # NFKC would also turn 10² into 102, so it is kept from cells with such characters.
    is_wide = matches(text, r"[ -~\p{Sc}\x{2212}\x{ff01}-\x{ff5e}]*")
    text = pc.replace_substring(
        pc.if_else(is_wide, pc.utf8_normalize(text, "NFKC"), text), MINUS, "-"
    )
    for pattern, replacement in _UNITS.items():
        text = pc.replace_substring_regex(text, pattern, replacement)
    return text
