"""A job's datasets, concatenated into one sequence of rows."""

import hashlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from fairhead.common.arrays import Floats, Ints
from fairhead.common.errors import InputError, suggest
from fairhead.common.limits import DEFAULT_LIMITS, Limits
from fairhead.data.dataset import Dataset
from fairhead.data.options import CellFormat
from fairhead.data.profile import ColumnProfile, DatasetKind, DatasetProfile, is_numeric
from fairhead.data.spellings import NewValues, colliding_codes, match_spellings, refuse_lost_zeros
from fairhead.data.values import Categories, as_text, categories, is_number, numbers, recode
from fairhead.data.vectors import flawed

_OUTCOME_FIELDS = ("label", "prediction_column")


@dataclass(frozen=True, eq=False)
class Rows:
    datasets: tuple[Dataset, ...]
    fields: tuple[str, ...]
    """The spec field that names each dataset."""
    limits: Limits = DEFAULT_LIMITS

    def __len__(self) -> int:
        return sum(dataset.profile.rows for dataset in self.datasets)

    @property
    def kind(self) -> DatasetKind:
        return self.datasets[0].profile.kind

    @cached_property
    def profiles(self) -> list[dict[str, ColumnProfile]]:
        return [{c.name: c for c in dataset.profile.columns} for dataset in self.datasets]

    @property
    def columns(self) -> dict[str, ColumnProfile]:
        """Those of the main dataset."""
        return self.profiles[0]

    @cached_property
    def origins(self) -> Ints:
        """Each row's index into `datasets`."""
        sizes = [dataset.profile.rows for dataset in self.datasets]
        return np.repeat(np.arange(len(sizes), dtype=np.int8), sizes)

    @property
    def digest(self) -> str:
        digests = " ".join(dataset.profile.digest for dataset in self.datasets)
        return hashlib.sha256(digests.encode()).hexdigest()

    def without_test_dataset(self) -> "Rows":
        count = len(self.fields) - ("split.test" in self.fields)
        return Rows(self.datasets[:count], self.fields[:count], self.limits)

    def is_comparable(self, column: ColumnProfile) -> bool:
        """Whether every dataset has the column, in a form that can be compared with the others."""
        return column.type != "other" and all(
            (other := columns.get(column.name)) is not None
            and other.flaw is None
            and other.width == column.width
            and (other.type == column.type or (is_numeric(other) and is_numeric(column)))
            for columns in self.profiles
        )

    def require_known(self, name: str, field: str) -> None:
        if name not in self.columns:
            raise InputError(
                "unknown_column",
                f"The dataset has no column {name!r}.",
                field=field,
                hint=suggest(name, self.columns),
            )

    def require(
        self, name: str, field: str, *, embedding: bool = False, lists: bool = False
    ) -> None:
        """Refuses a column that cannot be read from every dataset, as cells or as an embedding.

        With `lists`, its type is left for `read_lists` to judge.
        """
        self.require_known(name, field)
        for columns, other in zip(self.profiles, self.fields, strict=True):
            if name not in columns:
                raise InputError(
                    "missing_column",
                    f"The {other.removeprefix('split.')} dataset has no column {name!r}.",
                    field=other,
                    hint="Every dataset of a job needs the columns that the job uses.",
                )
            if embedding:
                self._require_vectors(columns[name], field if other == self.fields[0] else other)
            elif columns[name].type in ("embedding", "other") and not lists:
                raise InputError(
                    "unsupported_column",
                    f"Column {name!r} holds lists, records or bytes.",
                    field=field,
                    hint="Use a column with one number or word in each cell.",
                )

    def _require_vectors(self, column: ColumnProfile, field: str) -> None:
        name, width = column.name, self.columns[column.name].width
        if column.type != "embedding":
            raise flawed(name, "its cells are not lists of numbers", field)
        if column.flaw:
            raise flawed(name, column.flaw, field)
        if column.width != width:
            flaw = f"it has {width} numbers a row, but {column.width} in `{field}`"
            raise flawed(name, flaw, field)

    def table(self, columns: Sequence[str]) -> pa.Table:
        tables = [dataset.table(columns) for dataset in self.datasets]
        if len(tables) == 1:
            return tables[0]
        return pa.table({n: _join(n, [t[n] for t in tables]) for n in tables[0].column_names})

    def categories(self, name: str, field: str | None = None) -> Categories:
        """A value that only a later dataset has counts as the first one's spelling of it.

        Labels and decisions are left alone, since `label_map` names them as they are written.
        """
        found = self.unmatched_categories(name, field)
        if field in _OUTCOME_FIELDS or not (matched := self.new_values(found).respelled):
            return found
        names = found.names.to_pylist()
        places = {value: place for place, value in enumerate(names)}
        targets = np.array([places[matched.get(value, value)] for value in names])
        kept, new = np.unique(targets, return_inverse=True)
        return Categories(found.keys.take(kept), found.names.take(kept), recode(found.codes, new))

    def unmatched_categories(self, name: str, field: str | None = None) -> Categories:
        """With each dataset's own spellings."""
        columns = [dataset.table([name], compact=True)[name] for dataset in self.datasets]
        as_written = field not in _OUTCOME_FIELDS and bool(colliding_codes(columns[0]))
        return categories(_join(name, columns), name, field=field, as_written=as_written)

    def new_values(self, found: Categories) -> NewValues:
        """The values that the main dataset lacks."""
        if len(self.datasets) == 1:
            return NewValues((), {}, {})
        in_main = found.counts(self.origins == 0) > 0
        known = found.names.filter(in_main).to_pylist()
        others = found.names.filter(~in_main).to_pylist()
        counts = zip(others, found.counts()[~in_main].tolist(), strict=True)
        are_codes = bool(colliding_codes(found.keys))
        matched = match_spellings(others, known, numbers=not are_codes)
        return NewValues(known, matched, {v: n for v, n in counts if n and v not in matched})

    def numbers(self, name: str, field: str | None = None) -> Floats:
        return numbers(self.table([name])[name], name, field=field)


def _join(name: str, columns: Sequence[pa.ChunkedArray]) -> pa.ChunkedArray:
    """Numbers of mixed types become float64 where that is exact; any other mix becomes text."""
    filled = [column for column in columns if column.null_count < len(column)] or columns[:1]
    kinds = {column.type for column in filled}
    if len(kinds) == 1:
        (kind,) = kinds
    elif all(is_number(column.type) and _fits_float(column) for column in filled):
        kind = pa.float64()
    else:
        kind = pa.string()
        if colliding_codes(columns[0]):
            codes = columns[0].cast(kind).unique().drop_null().to_pylist()
            for column in columns[1:]:
                refuse_lost_zeros(name, column, codes)
    chunks = []
    for column in columns:
        if column.null_count == len(column):
            chunks.append(pa.nulls(len(column), kind))
        else:
            chunks += (as_text(column) if kind == pa.string() else column.cast(kind)).chunks
    return pa.chunked_array(chunks, kind)


def _fits_float(column: pa.ChunkedArray) -> bool:
    return bool(pa.types.is_floating(column.type) or np.abs(column.drop_null()).max() <= 2**53)


def edges_for(rows: Rows, column: str, edges: Sequence[float]) -> Floats:
    """In float32, 0.7 lies just below the edge 0.7 unless that is rounded the same way."""
    single = rows.datasets[0].schema.field(column).type == pa.float32()
    with np.errstate(over="ignore"):
        return np.array(edges, dtype=np.float32 if single else np.float64).astype(np.float64)


def formats_of(profile: DatasetProfile, names: Collection[str]) -> dict[str, CellFormat]:
    """A column that was text stays as written, and one that held numbers is read as numbers."""
    return {
        column.name: (column.format or CellFormat()).model_copy(
            update={"text": column.type in ("text", "date"), "number": is_numeric(column)}
        )
        for column in profile.columns
        if column.name in names and column.type not in ("embedding", "other")
    }


def inherit_formats(
    own: Mapping[str, CellFormat], stored: Mapping[str, CellFormat]
) -> dict[str, CellFormat]:
    """For a model that is trained further on another file. The markers of both files apply."""
    formats = dict(own)
    for name in own.keys() & stored.keys():
        old, new = stored[name], own[name]
        kept = new if new.decimal and not (old.decimal or old.text) else old
        markers = list(dict.fromkeys([*old.missing, *new.missing]))
        formats[name] = kept.model_copy(update={"missing": markers})
    return formats
