"""Many columns of text in one array, so that one call to Arrow serves them all.

A call costs as much as some thousand cells, and a batch of a wide table has only tens of rows.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairhead.common.arrays import Ints, Mask
from fairhead.data.values import matches


@dataclass(frozen=True)
class Stack:
    values: pa.Array
    """Text without NUL."""
    bounds: Ints
    """Column `i` has the values from `bounds[i]` up to `bounds[i + 1]`."""

    @classmethod
    def of(cls, columns: Sequence[pa.Array]) -> "Stack":
        return cls(pa.concat_arrays(columns), np.cumsum([0, *map(len, columns)]))

    @property
    def sizes(self) -> Ints:
        return np.diff(self.bounds)

    def column(self, place: int) -> pa.Array:
        return self.values[int(self.bounds[place]) : int(self.bounds[place + 1])]

    def lists(self) -> pa.Array:
        return pa.ListArray.from_arrays(self.bounds.astype(np.int32), self.values)

    def map(self, change: Callable[[pa.Array], pa.Array]) -> "Stack":
        return Stack(change(self.values), self.bounds)

    def where(self, kept: Mask | pa.Array) -> "Stack":
        """With only some of the values."""
        if (kept := np.asarray(kept)).all():
            return self
        return Stack(self.values.filter(kept), np.searchsorted(np.flatnonzero(kept), self.bounds))

    def drop_null(self) -> "Stack":
        return self.where(self.values.is_valid()) if self.values.null_count else self

    def only(self, columns: Mask) -> "Stack":
        """With the other columns emptied."""
        sizes = self.sizes
        if (columns | (sizes == 0)).all():
            return self
        values = self.values.filter(np.repeat(columns, sizes))
        return Stack(values, np.append(0, np.cumsum(sizes * columns)))

    def has(self, marked: Mask | pa.Array) -> Mask:
        """Which columns have one of the `marked` values."""
        return np.diff(np.searchsorted(np.flatnonzero(np.asarray(marked)), self.bounds)) > 0

    def distinct(self) -> "Stack":
        """With the first of each column's equal values."""
        encoded = pc.dictionary_encode(self.values, null_encoding="encode")
        columns = np.repeat(np.arange(len(self.sizes)), self.sizes)
        pairs = columns * len(encoded.dictionary) + np.asarray(encoded.indices)
        # Codes are given in order, so a first occurrence is one that raises the highest code.
        highest = np.maximum.accumulate(np.asarray(pc.dictionary_encode(pairs).indices))
        return self.where(np.diff(highest, prepend=-1) > 0)

    def contains(self, pattern: str) -> Mask:
        """Which columns have the pattern in a value. To the pattern, NUL stands between values."""
        return np.asarray(pc.match_substring_regex(self._joined, pattern))

    def all_match(self, pattern: str, among: Mask) -> Mask:
        """Which of these columns have only values of the pattern, which must not match NUL."""
        fits = matches(self._joined.filter(among), rf"(?:{pattern})(?:\x00(?:{pattern}))*")
        found = among.copy()
        found[among] = fits | (self.sizes[among] == 0)
        return found

    @cached_property
    def _joined(self) -> pa.Array:
        """One long text for each column, which is searched far faster than many short ones."""
        return pc.binary_join(self.drop_null().lists(), "\0")


@dataclass(frozen=True)
class Cells:
    """A batch of text, in which each column holds each of its values once."""

    stack: Stack
    codes: Ints
    """For each column and row, the cell's place among that column's values."""

    @classmethod
    def of(cls, columns: Sequence[pa.Array]) -> "Cells":
        encoded = [column.dictionary_encode("encode") for column in columns]
        stack = Stack.of([each.dictionary for each in encoded])
        codes = np.asarray(pa.concat_arrays([each.indices for each in encoded]))
        small = codes.astype(np.min_scalar_type(stack.sizes.max()))
        return cls(stack, small.reshape(len(columns), len(columns[0])))

    @classmethod
    def load_all(cls, file: IO[bytes], count: int) -> Iterator["Cells"]:
        schema = pa.schema({"values": pa.string()})
        for _ in range(count):
            values, bounds, codes = (np.load(file) for _ in range(3))
            yield cls(Stack(pa.ipc.read_record_batch(values, schema)[0], bounds), codes)

    def save(self, file: IO[bytes]) -> None:
        values = pa.record_batch({"values": self.stack.values}).serialize()
        for part in (np.frombuffer(values, np.uint8), self.stack.bounds, self.codes):
            np.save(file, part)

    def map(self, change: Callable[[pa.Array], pa.Array]) -> "Cells":
        return replace(self, stack=self.stack.map(change))

    def only(self, places: Sequence[int]) -> "Cells":
        """These columns, whose places must be in rising order."""
        chosen = np.zeros(len(self.codes), dtype=bool)
        chosen[places] = True
        stack = self.stack.only(chosen)
        bounds = np.append(stack.bounds[places], len(stack.values))
        return Cells(Stack(stack.values, bounds), self.codes[places])

    def rows(self, kept: Mask) -> "Cells":
        return replace(self, codes=self.codes[:, kept])

    def spread(self, marked: Mask | pa.Array) -> Mask:
        """From a mark for each value to one for each column and row."""
        return np.asarray(np.asarray(marked)[self._places])

    def column(self, place: int) -> pa.Array:
        return self.stack.column(place).take(self.codes[place])

    def columns(self) -> list[pa.Array]:
        cells, (width, rows) = self.stack.values.take(self._places.ravel()), self.codes.shape
        return [cells.slice(place * rows, rows) for place in range(width)]

    @property
    def _places(self) -> Ints:
        return self.codes + self.stack.bounds[:-1, None].astype(np.int32)
