"""Turns a table's rows into the matrix that trees take: numbers as they are, and codes."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
import pyarrow as pa

from fairhead.backbones.architecture import Category, TreeColumn
from fairhead.common.arrays import Floats
from fairhead.common.errors import InputError, Notice
from fairhead.common.population import UNKNOWN
from fairhead.data.spellings import colliding_codes
from fairhead.data.values import categories, show, show_some, simplify
from fairhead.modalities.base import Feature
from fairhead.modalities.table.encoding import (
    CategoricalInput,
    EmbeddingInput,
    Input,
    NumberInput,
    PackedRows,
    TableEncoder,
    require_columns,
)


@dataclass(frozen=True)
class CodeInput(CategoricalInput):
    """The value's index. Any other value is missing, as it is to LightGBM in a pandas frame."""

    categories: Sequence[Category] = ()
    """The `values` as a pandas frame holds them."""

    @classmethod
    def fit(cls, name: str, column: pa.ChunkedArray) -> Self:
        fitted = replace(super().fit(name, column), flags_missing=False, shares=())
        codes, first_rows = np.unique(fitted.slots(column), return_index=True)
        written = simplify(column.take(first_rows[codes != UNKNOWN])).to_pylist()
        plain = [value if isinstance(value, Category) else str(value) for value in written]
        return replace(fitted, categories=plain)

    @classmethod
    def of(cls, name: str, listed: Sequence[Category]) -> Self:
        """For the categories of an uploaded booster, in the order of their codes."""
        text = pa.array([str(value) for value in listed], pa.string())
        as_written = bool(colliding_codes(text))
        found = categories(text, name, as_written=as_written)
        keys = [*found.keys.to_pylist(), ""]
        values = [keys[code] for code in found.codes]
        if len(set(values)) < len(values):
            same = next(value for value in values if values.count(value) > 1)
            alike = [own for own, value in zip(listed, values, strict=True) if value == same]
            raise InputError(
                "unsupported_model",
                f"Column {name!r} has the categories {show_some(alike)}, which Fairhead reads as "
                "one value.",
                field="file",
                hint="Merge or rename them, and train the model again.",
            )
        return cls(name, values, False, as_written, True, list(listed))

    @property
    def width(self) -> int:
        return 1

    @property
    def blank_code(self) -> int | None:
        """A dataset keeps no difference between `?` and an empty cell, but pandas does."""
        return self.values.index("") if "" in self.values else None

    def write(self, column: pa.ChunkedArray, out: Floats) -> None:
        slots = self.slots(column)
        out[:, 0] = np.where(slots == UNKNOWN, np.nan, slots)
        if self.blank_code is not None:
            out[np.asarray(simplify(column).is_null()), 0] = self.blank_code


class TreeEncoder(TableEncoder):
    _KINDS: ClassVar[Mapping[str, type[Input]]] = {
        "numeric": NumberInput,
        "categorical": CodeInput,
        "embedding": EmbeddingInput,
    }

    @classmethod
    def fit(cls, table: pa.Table, features: Sequence[Feature]) -> Self:
        def fit_one(name: str, kind: str) -> Input:
            if kind == "embedding":
                return EmbeddingInput.fit(name, table[name], standardise=False)
            return NumberInput(name) if kind == "numeric" else CodeInput.fit(name, table[name])

        return cls(tuple(fit_one(feature.name, feature.kind) for feature in features))

    @classmethod
    def of(cls, columns: Sequence[TreeColumn]) -> Self:
        """For an uploaded booster."""
        return cls(
            tuple(
                NumberInput(each.name)
                if each.categories is None
                else CodeInput.of(each.name, each.categories)
                for each in columns
            )
        )

    @property
    def tree_columns(self) -> list[TreeColumn]:
        """One for each column of the matrix."""
        return [
            TreeColumn(
                f"{entry.name}_{place}" if entry.kind == "embedding" else entry.name,
                entry.categories if isinstance(entry, CodeInput) else None,
            )
            for entry in self._inputs
            for place in range(entry.width)
        ]

    def for_columns(self, names: Collection[str]) -> Self:
        """LightGBM writes `_` for a space in a name, and a dataset drops the spaces around one."""

        def plain(name: str) -> str:
            return name.replace(" ", "_").strip("_")

        spare: dict[str, list[str]] = {}
        for name in set(names).difference(self.columns):
            spare.setdefault(plain(name), []).append(name)
        entries = []
        for entry in self._inputs:
            alike = [] if entry.name in names else spare.pop(plain(entry.name), [])
            entries.append(replace(entry, name=alike[0]) if len(alike) == 1 else entry)
        return type(self)(tuple(entries))

    def pack(self, table: pa.Table) -> PackedRows:
        require_columns(table, self.columns)
        matrix, start = np.empty((table.num_rows, self.width)), 0
        for entry in self._inputs:
            assert isinstance(entry, NumberInput | CodeInput | EmbeddingInput)
            entry.write(table[entry.name], matrix[:, start : start + entry.width])
            start += entry.width
        return PackedRows(np.ones(self.width, bool), matrix, np.empty((len(matrix), 0), np.int32))

    def warnings(self, table: pa.Table) -> list[Notice]:
        return [*super().warnings(table), *self.blank_warnings(table.select)]

    def blank_warnings(self, read: Callable[[Sequence[str]], pa.Table]) -> list[Notice]:
        return [
            Notice(
                "blank_category",
                f"The model has the category {show(entry.categories[entry.blank_code])} in column "
                f"{entry.name!r}, which Fairhead cannot tell from an empty cell. So {count:,} rows "
                "count as that category. Any that are missing in your frame score otherwise there.",
            )
            for entry in self._inputs
            if isinstance(entry, CodeInput)
            and entry.blank_code is not None
            and (count := read([entry.name])[entry.name].null_count)
        ]
