"""Turns columns of text into numbers, booleans or embeddings, judged from all of their cells."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import compress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairhead.common.arrays import Mask
from fairhead.common.errors import InputError
from fairhead.data.options import CellFormat, DecimalMark
from fairhead.data.readers.base import AS_WRITTEN, ReadContext, map_columns, skip_rows
from fairhead.data.readers.stacks import Cells, Stack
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
_DECORATION = r"[$%]|[^[:ascii:]]"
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

    @property
    def decimals(self) -> set[DecimalMark]:
        """The decimal marks with which every cell is a number."""
        return {mark for mark in (".", ",") if mark in self.forms}


class _Scanner:
    """Updates the scans of many columns from one batch."""

    def __init__(self, scans: Sequence[ColumnScan]) -> None:
        self._scans = scans

    def see(self, distinct: Stack) -> None:
        written = distinct.only(self._which(lambda s: s.forms)).map(without_markers).drop_null()
        is_decorated = written.contains(_DECORATION)
        values = written.map(_bare) if is_decorated.any() else written
        for scan in self._each(values.sizes > 0):
            scan.has_values = True
        for scan in self._each(values.sizes > _MOST_CODES):
            scan.has_few_values = False
        for scan in self._each(is_decorated):
            scan.is_decorated = True
        self._narrow(values)
        lists = values.only(self._which(lambda s: "vector" in s.forms and not s.has_long_list))
        for scan in self._each(_any_match(lists, r"(?s).*(\w\.?[,\s]+[^,\s\]].*){2}")):
            scan.has_long_list = True
        are_numbers = self._which(lambda s: "." in s.forms or "," in s.forms)
        have_marks = are_numbers & self._which(lambda s: "integer" not in s.forms)
        self._see_marks(values, have_marks)
        self._see_codes(values, have_marks)
        self._see_units(written, are_numbers)

    def _which(self, test: Callable[[ColumnScan], object]) -> Mask:
        return np.array([bool(test(scan)) for scan in self._scans], dtype=bool)

    def _each(self, columns: Mask) -> Iterator[ColumnScan]:
        return compress(self._scans, columns.tolist())

    def _narrow(self, values: Stack) -> None:
        proven = dict.fromkeys(_FORMS, values.sizes == 0)
        for form, pattern in _FORMS.items():
            in_doubt = np.array([form in scan.forms for scan in self._scans]) & ~proven[form]
            if in_doubt.any():
                fits = values.all_match(pattern, in_doubt)
                for wider in _WIDER.get(form, ()):
                    proven[wider] = proven[wider] | fits
                for scan in self._each(in_doubt & ~fits):
                    scan.forms.discard(form)

    def _see_marks(self, values: Stack, columns: Mask) -> None:
        for mark in (".", ","):
            is_new = columns & np.array([mark not in scan.marked for scan in self._scans])
            if is_new.any() and (is_new := is_new & values.contains(f"[{mark}]")).any():
                found = values.only(is_new)
                found = found.where(pc.match_substring(found.values, mark))
                firsts = found.values.take(found.bounds[:-1][is_new]).to_pylist()
                for scan, first in zip(self._each(is_new), firsts, strict=True):
                    scan.marked[mark] = first
        if (pairs := columns & self._which(lambda s: "," in s.marked and s.may_be_pairs)).any():
            for scan in self._each(pairs & ~values.all_match(r"\d+(,[1-9]\d*)?", pairs)):
                scan.may_be_pairs = False

    def _see_codes(self, values: Stack, columns: Mask) -> None:
        columns = columns & self._which(lambda s: s.has_few_values and not s.merged_codes)
        if not columns.any():
            return
        for scan in self._each(columns & values.contains(r"\.\d{0,2}0(\x00|$)")):
            scan.has_trailing_zero = True
        codes = values.only(columns & self._which(lambda s: s.has_trailing_zero))
        codes = codes.where(matches(codes.values, r".*\.\d{1,3}"))
        keys = codes.map(partial(pc.ascii_rtrim, characters="0"))
        for place in np.flatnonzero(keys.distinct().sizes < keys.sizes).tolist():
            self._scans[place].merged_codes = first_alike(codes.column(place), keys.column(place))

    def _see_units(self, written: Stack, columns: Mask) -> None:
        """Dollars beside euros, or `12%` beside `0.12`, are not on one scale."""
        is_decorated = columns & self._which(lambda s: s.is_decorated)
        for scan in self._each(columns & ~is_decorated & ~written.all_match("0", columns)):
            scan.units.add("")
        if not is_decorated.any():
            return
        written = written.only(is_decorated)
        written = written.where(pc.not_equal(written.values, "0"))
        units = written.map(_unit).distinct().lists().filter(is_decorated).to_pylist()
        for scan, found in zip(self._each(is_decorated), units, strict=True):
            scan.units.update(found)
            if len(scan.units - {""}) > 1 or scan.units >= {"", "%"}:
                scan.forms.clear()


def _any_match(stack: Stack, pattern: str) -> Mask:
    return stack.has(matches(stack.values, pattern)) if len(stack.values) else stack.sizes > 0


def _unit(text: pa.Array) -> pa.Array:
    return pc.utf8_normalize(pc.replace_substring_regex(text, r"[^\p{Sc}%\x{ff05}]", ""), "NFKC")


class TextColumns:
    """Types a file's columns in two passes: `see` for every batch, `settle`, then `convert`."""

    def __init__(self, context: ReadContext, separator: str) -> None:
        self.scans: dict[str, ColumnScan] = defaultdict(ColumnScan)
        self.converters: dict[str, Converter] = {}
        """Columns that share a converter are converted together."""
        self._context, self._separator = context, separator
        self._kept_as_written: dict[str, None] = {}
        self._declared: list[str] = []
        """The columns that only the option `types` makes numbers, where a cell may be refused."""
        self._proven: set[DecimalMark] = set()
        """The decimal marks that some column's cells leave no doubt about."""
        self._rows = 0

    def see(self, names: Sequence[str], distinct: Stack) -> None:
        """`distinct` has each column's trimmed values, once each."""
        _Scanner([self.scans[name] for name in names]).see(distinct.map(self._without_missing))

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
                self._declared.append(name)

    def convert(self, cells: Cells) -> pa.RecordBatch:
        """`cells` has the trimmed text of the columns in `scans`."""
        cells, names = cells.map(self._without_missing), list(self.scans)
        columns = dict.fromkeys([*names, *(AS_WRITTEN + name for name in self._kept_as_written)])
        alike = defaultdict(list)
        for place, name in enumerate(names):
            alike[self.converters.get(name), name in self._kept_as_written].append(place)
        for (converter, is_kept), places in alike.items():
            text, own = cells.only(places), [names[place] for place in places]
            typed = text.map(converter).map(self._without_missing) if converter else text
            columns.update(zip(own, typed.columns(), strict=True))
            if is_kept:
                written = text.map(partial(blank, where=typed.stack.values.is_null()))
                columns.update(zip((AS_WRITTEN + n for n in own), written.columns(), strict=True))
        for name in self._declared:
            mark = (self._context.formats.get(name) or self._context.options).decimal or "."
            columns[name] = self._without_missing(to_numbers(columns[name], name, mark, self._rows))
        self._rows += cells.codes.shape[1]
        return pa.record_batch(columns)

    def _without_missing(self, values: pa.Array) -> pa.Array:
        return without_values(values, self._context.options.missing)

    def _converter(self, name: str, scan: ColumnScan, only_pairs: bool) -> Converter | None:
        if not scan.has_values:
            return None
        if "boolean" in scan.forms:
            return _to_booleans
        if "vector" in scan.forms and scan.has_long_list:
            return to_vectors
        if (mark := self._decimal_mark(name, scan, only_pairs)) is None:
            return None
        is_assumed = name in self._context.formats and self._context.formats[name].is_assumed
        is_plain_number = mark == "." and "plain" in scan.forms
        may_be_codes = scan.has_trailing_zero or scan.units - {""} or not is_plain_number
        if is_assumed or (may_be_codes and scan.has_few_values):
            self._kept_as_written[name] = None
        if scan.merged_codes and name not in self._context.options.types:
            self._context.warn(
                "merged_codes",
                f"Column {name!r} has both {' and '.join(scan.merged_codes[:2])}, which are "
                f"read as one number. If they are codes, set the option types to {name}:text.",
            )
        if not is_plain_number:
            return _shared(to_numbers, name="", mark=mark)
        kind = pa.int64() if "integer" in scan.forms else pa.float64()
        return _shared(_cast, kind=kind, is_decorated=scan.is_decorated)

    def _decimal_mark(self, name: str, scan: ColumnScan, only_pairs: bool) -> DecimalMark | None:
        """None if the column holds no numbers. Records the mark, and warns if it is in doubt."""
        if known := self._context.formats.get(name):
            return known.decimal if known.decimal in scan.decimals else None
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


@cache
def _shared(convert: Callable[..., pa.Array], **settings: object) -> Converter:
    """The same object for the same settings."""
    return partial(convert, **settings)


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
    options, rows = context.options, 0
    for batch in skip_rows(batches, options):
        names = batch.schema.names
        options.check_types(dict.fromkeys(names))
        if options.missing or options.types:
            cleared = map_columns(partial(without_values, markers=options.missing), batch.columns)
            columns = dict(zip(names, cleared, strict=True))
            for name, kind in options.types.items():
                if kind == "text" and is_plain(columns[name].type):
                    columns[name] = as_text(columns[name])
                elif kind == "number" and is_text(columns[name].type):
                    parsed = to_numbers(columns[name], name, options.decimal or ".", rows)
                    columns[name] = without_values(parsed, options.missing)
            batch = pa.record_batch(columns)
        rows += len(batch)
        yield batch


def read_like(cells: pa.Array, name: str, like: CellFormat, own: CellFormat) -> pa.Array:
    """Reads a column as `like` says that an earlier file's was read.

    The earlier decimal mark applies unless this file proves the other one. `own` is how this file
    was read by itself. Text that is no number is returned as it is.
    """
    cells = without_values(cells, like.missing)
    if like.text or not like.number or not is_text(cells.type):
        return cells
    scan = ColumnScan()
    _Scanner([scan]).see(Stack.of([pc.unique(cells).cast(pa.string())]))
    if "integer" in scan.forms:  # A float would merge long ids.
        return without_values(_cast(cells, pa.int64(), scan.is_decorated), like.missing)
    mark = like.decimal or "."
    if own.decimal and not own.is_assumed:
        mark = own.decimal
    elif len(scan.decimals) == 1:
        (mark,) = scan.decimals
    elif scan.decimals and scan.marked and not set(scan.marked) & set(like.marks):
        # The earlier file never had this mark, so it does not say what the mark means.
        if own.decimal is None and "," in scan.marked:
            return cells
        mark = own.decimal or "."
    with suppress(InputError):
        return without_values(to_numbers(cells, name, mark), like.missing)
    return cells


def _to_booleans(cells: pa.Array) -> pa.Array:
    return _bare(without_markers(cells)).cast(pa.bool_())


def to_vectors(cells: pa.Array) -> pa.Array:
    return parse_vectors(_bare(without_markers(cells)))


def to_numbers(cells: pa.Array, name: str, mark: DecimalMark, first_row: int = 0) -> pa.Array:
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
    return pa.array(numbers(text, name, field="types", first_row=first_row), from_pandas=True)


def _cast(cells: pa.Array, kind: pa.DataType, is_decorated: bool) -> pa.Array:
    text = without_markers(cells)
    return pc.ascii_ltrim(_bare(text) if is_decorated else text, "+").cast(kind)


def _bare(text: pa.Array) -> pa.Array:
    """With ASCII digits and signs, and no currency or percent sign."""
    is_decorated = pc.match_substring_regex(text, _DECORATION).fill_null(False)
    if not len(some := text.filter(is_decorated)):
        return text
    # NFKC would also turn 10² into 102, so it is kept from cells with such characters.
    is_wide = matches(some, r"[ -~\p{Sc}\x{2212}\x{ff01}-\x{ff5e}]*")
    some = pc.replace_substring(
        pc.if_else(is_wide, pc.utf8_normalize(some, "NFKC"), some), MINUS, "-"
    )
    for pattern, replacement in _UNITS.items():
        some = pc.replace_substring_regex(some, pattern, replacement)
    return pc.replace_with_mask(text, is_decorated, some)
