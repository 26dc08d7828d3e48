"""A table model's inputs from the rows of a request."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairhead.common.arrays import Floats
from fairhead.common.errors import InputError, Notice
from fairhead.common.limits import Limits
from fairhead.data.options import CellFormat
from fairhead.data.tables import as_table
from fairhead.data.values import BLANKS, NUMBER, Column, as_text, is_text, numbers, show, simplify
from fairhead.modalities.request_rows import (
    RequestReader,
    cells_of,
    invalid_text,
    named_rows,
    wrong_cell,
)
from fairhead.modalities.table.encoding import CategoricalInput, NumberInput, TableEncoder

_BATCH_ROWS, _MOST_PLAIN_ROWS = 2048, 256
_MOST_LEARNED_COLUMNS = 512
"""Each takes some milliseconds. Ordinary numbers need no learning."""
_EXACT = 2**53
"""Up to here, an integer is the same number in a column of any type."""
_INTEGER = re.compile(r"-?(0|[1-9][0-9]{0,14})")
_DECIMAL = re.compile(rf"{_INTEGER.pattern}(\.[0-9]{{1,20}})?")
_LONG_INTEGER = re.compile(r" *-?[1-9][0-9]{15,17} *")
_ABSENT = object()
_UNREADABLE = (InputError, UnicodeEncodeError)
_FAULTS = {
    "not_a_number": "is not a number",
    "infinite_value": "is too large to compute with",
    "unsupported_column": "is not a single number or word",
    "ambiguous_code": "may be any of several codes",
}
_HINTS = {
    "not_a_number": "Send a number, or null if the value is missing.",
    "infinite_value": "Send a finite number, or null if the value is missing.",
    "unsupported_column": "Send a number, a string, true, false or null.",
    "ambiguous_code": "Send the code as a string.",
    "invalid_embedding": "Send a list of numbers.",
}

Formats = Mapping[str, CellFormat]
_Inputs = Sequence[tuple[int, float]]
"""The places among a row's inputs that a cell sets, each with its value."""


class TableRequests(RequestReader):
    """Arrow takes a millisecond to read a column of even one row. So the encoder is asked
    beforehand what each known value becomes, and Arrow gets only the columns that hold others."""

    def __init__(self, encoder: TableEncoder, formats: Formats, dtype: type[np.floating]) -> None:
        self._encoder, self._formats, self._dtype = encoder, formats, dtype
        self._width = encoder.width
        self._plain = {each.name: _PlainColumn(each) for each in _columns(encoder, formats)}
        if len(self._plain) <= _MOST_LEARNED_COLUMNS:
            for column in self._plain.values():
                column.learn()

    def plain_batch(self, rows: Sequence[Any]) -> Floats | None:
        if not all(type(row) is dict for row in rows):
            return None
        batch = np.zeros((len(rows), self._width), self._dtype)
        for name, column in self._plain.items():
            if not column.write([row.get(name, _ABSENT) for row in rows], batch):
                return None
        return batch

    def batches(self, rows: Sequence[Any], limits: Limits, warnings: list[Notice]) -> Iterator[Any]:
        if not (named := named_rows(rows)):
            return
        encoder = self._encoder.for_columns(named[0])
        cells, columns = cells_of(named, encoder.columns), _columns(encoder, self._formats)
        batch = np.zeros((min(len(rows), _BATCH_ROWS), self._width), self._dtype)
        if len(rows) <= _MOST_PLAIN_ROWS:
            columns = [each for each in columns if not self._write_plain(each.name, cells, batch)]
        tables = {}
        for each in columns:
            with each.naming_faults(cells[each.name]):
                tables[each.name] = each.read(cells[each.name])
        for start in range(0, len(rows), _BATCH_ROWS):
            batch = batch[: len(rows) - start]
            for each in columns:
                part = tables[each.name].slice(start, _BATCH_ROWS)
                with each.naming_faults(cells[each.name]):
                    batch[:, each.places] = each.encoder.encode(part)
            yield batch
        table = pa.table({name: table[name] for name, table in tables.items()})
        warnings += encoder.only(tables).warnings(table)

    def _write_plain(self, name: str, cells: Mapping[str, Sequence[Any]], batch: Floats) -> bool:
        return name in self._plain and self._plain[name].write(cells[name], batch)


def _columns(encoder: TableEncoder, formats: Formats) -> list["_Column"]:
    columns, start = [], 0
    for entry in encoder.inputs:
        places = slice(start, start := start + entry.width)
        columns.append(_Column(entry.name, type(encoder)((entry,)), formats, places))
    return columns


@dataclass(frozen=True)
class _Column:
    name: str
    encoder: TableEncoder
    """Of this column alone."""
    formats: Formats
    places: slice
    """Its part of a row's inputs."""

    @property
    def like(self) -> CellFormat:
        return self.formats.get(self.name) or CellFormat()

    def read(self, cells: Sequence[Any]) -> pa.Table:
        """Each JSON type is read apart. Read together, the cells would be retyped like a text
        file's, and the number 1.234 beside the string "2,5" would become 1234."""
        if self.encoder.embedding_widths:
            return self._read_vectors(cells)
        if self.like.number:
            cells = list(map(_keeping_digits, cells))
        kinds = set(map(type, cells)) - {type(None)}
        if kinds & {list, dict}:
            raise InputError("unsupported_column", f"Column {self.name!r} holds lists or objects.")
        if float in kinds and (narrowed := self.narrowed()):
            cells = [narrowed.get(cell, cell) if type(cell) is float else cell for cell in cells]
        if len(kinds) < 2:
            return as_table({self.name: cells}, self.formats)
        parts = ([cell if type(cell) is kind else None for cell in cells] for kind in kinds)
        columns = (self._in_one_type(self.read(part)[self.name]) for part in parts)
        return pa.table({self.name: pc.coalesce(*columns)})

    def narrowed(self) -> dict[float, float]:
        """The markers and categories such as 0.1, by what a float32 of them becomes in JSON."""
        texts = [*self.like.missing, *getattr(self.encoder.inputs[0], "values", ())]
        known = {float(text) for text in texts if "." in text and _DECIMAL.fullmatch(text)}
        widened = {float(np.float32(number)): number for number in sorted(known)}
        return {wide: own for wide, own in widened.items() if wide % 1 and wide not in known}

    def _in_one_type(self, column: Column) -> Column:
        """Quantities as floats, and categories as text that the encoder reads as it would these."""
        [entry] = self.encoder.inputs
        if not isinstance(entry, CategoricalInput):
            return pa.array(numbers(column, self.name), from_pandas=True)
        if is_text((column := simplify(column)).type):
            return column
        trained = np.array([*entry.values, None])[entry.slots(column)]
        return pc.coalesce(pa.array(trained, pa.string()), as_text(column))

    def _read_vectors(self, cells: Sequence[Any]) -> pa.Table:
        if all(type(cell) is list and set(map(type, cell)) <= {int, float} for cell in cells):
            with suppress(OverflowError, ValueError):
                return as_table({self.name: np.array(cells, np.float64)})
        raise InputError("invalid_embedding", f"Column {self.name!r} holds more than vectors.")

    @contextmanager
    def naming_faults(self, cells: Sequence[Any]) -> Iterator[None]:
        try:
            yield
        except _UNREADABLE:
            raise self._first_fault(cells) from None

    def _first_fault(self, cells: Sequence[Any]) -> InputError:
        """A column's strings are typed together, so the fault is where its start first fails."""
        rows = range(len(cells))
        index = bisect_left(rows, True, key=lambda row: bool(self._error(cells[: row + 1])))
        error = self._error(cells[index : index + 1])
        if isinstance(error, UnicodeEncodeError):
            return invalid_text(index, self.name)
        code = error.code if error else "invalid_value"
        fault = _FAULTS.get(code, "is not written as the cells before it are")
        if width := self.encoder.embedding_widths.get(self.name):
            code, fault = "invalid_embedding", f"is not a list of {width:,} finite numbers"
        hint = _HINTS.get(code, "Write all of a column's values in one way.")
        return wrong_cell(index, self.name, code, f"has {show(cells[index])}, which {fault}", hint)

    def _error(self, cells: Sequence[Any]) -> InputError | UnicodeEncodeError | None:
        try:
            self.encoder.encode(self.read(cells))
        except _UNREADABLE as error:
            return error
        return None


def _keeping_digits(cell: Any) -> Any:
    """Strings of digits are read as floats, which would merge long ids."""
    return int(cell) if type(cell) is str and _LONG_INTEGER.fullmatch(cell) else cell


class _PlainColumn:
    def __init__(self, column: _Column) -> None:
        self._column, self._start = column, column.places.start
        [entry], like = column.encoder.inputs, column.like
        self._marked = {float(each) for each in like.missing if re.fullmatch(NUMBER, each)}
        self._marked |= column.narrowed().keys()
        self._number_text = _INTEGER if like.decimal == "," else _DECIMAL
        self._scale = entry.encode_number if isinstance(entry, NumberInput) else None
        # By type, since 1, 1.0 and true are one key to a dict.
        self._known: dict[type, dict[Any, _Inputs]] = {
            kind: {} for kind in (str, int, float, bool, type(None))
        }

    def learn(self) -> None:
        for cells in _likely_cells(self._column.encoder.inputs[0], self._column.like):
            with suppress(InputError):
                self._learn(self._column, cells)

    def write(self, cells: Sequence[Any], batch: Floats) -> bool:
        """False if a cell is neither a known value nor an ordinary number."""
        for row, cell in enumerate(cells):
            if (inputs := self._encode(cell)) is None:
                return False
            for place, value in inputs:
                batch[row, place] = value
        return True

    def _encode(self, cell: Any) -> _Inputs | None:
        kind = type(cell)
        if (known := self._known.get(kind)) is None:
            return None
        if kind is str:
            cell = cell.strip(" ")
        if (found := known.get(cell)) is not None or self._scale is None:
            return found
        if kind is str and self._number_text.fullmatch(cell):
            cell = float(cell)
        elif kind is not int and kind is not float:
            return None
        is_ordinary = -_EXACT < cell < _EXACT and cell not in self._marked
        return [(self._start, self._scale(cell))] if is_ordinary else None

    def _learn(self, column: _Column, cells: list[Any]) -> None:
        table = column.read(cells)
        if not column.encoder.warnings(table):
            for cell, inputs in zip(cells, column.encoder.encode(table), strict=True):
                places = np.flatnonzero(inputs).tolist()
                self._known[type(cell)][cell] = [(self._start + i, inputs[i]) for i in places]


def _likely_cells(entry: object, like: CellFormat) -> Iterator[list[Any]]:
    """In groups of one type. A group counts only if none of it gives an error or a warning."""
    yield [None, *BLANKS]
    texts, is_code = list(like.missing), isinstance(entry, CategoricalInput) and entry.as_written
    if isinstance(entry, CategoricalInput):
        texts += entry.values
        if {"true", "false"} <= set(entry.values):
            yield from ([True, False], ["True", "False"])
    integers = [int(text) for text in texts if _INTEGER.fullmatch(text) and not is_code]
    yield from filter(None, (texts, integers, [float(each) for each in integers]))
