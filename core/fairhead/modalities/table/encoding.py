"""Turns a table's rows into a model's input vectors."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fairhead.common.arrays import Floats, Ints, Mask
from fairhead.common.errors import InputError, Notice, suggest
from fairhead.common.population import UNKNOWN
from fairhead.data.hashing import Hashes, hash_text, mix
from fairhead.data.spellings import (
    NewValues,
    category_warnings,
    colliding_codes,
    match_spellings,
    refuse_lost_zeros,
)
from fairhead.data.values import (
    Categories,
    Column,
    as_text,
    categories,
    is_text,
    numbers,
    recode,
    show_some,
    simplify,
    without_markers,
)
from fairhead.data.vectors import blocks, first_width
from fairhead.modalities.base import Feature

MAX_CATEGORIES = 256
_LARGEST = float(np.finfo(np.float32).max)

FeatureKind = Literal["numeric", "categorical", "embedding"]


@dataclass(frozen=True)
class PackedRows:
    is_dense: Mask
    """For each input, whether `dense` has a column for it."""
    dense: Floats
    hot: NDArray[np.int32]
    """[row, categorical column]: the input that is 1, or a negative number if none is."""

    def unpack(self, rows: Ints | slice) -> Floats:
        dense, hot = self.dense[rows], self.hot[rows]
        if self.is_dense.all():
            return dense
        vectors = np.zeros((len(dense), len(self.is_dense)), dtype=np.float32)
        vectors[:, self.is_dense] = dense
        is_set = hot >= 0
        vectors[np.nonzero(is_set)[0], hot[is_set]] = 1
        return vectors


@dataclass(frozen=True)
class NumberInput:
    """The value as it is, or NaN."""

    kind: ClassVar[FeatureKind] = "numeric"
    name: str

    @property
    def width(self) -> int:
        return 1

    def write(self, column: Column, out: Floats) -> None:
        out[:, 0] = _finite(column, self.name)

    def encode_number(self, value: float) -> float:
        """What `write` puts first for one ordinary number."""
        return value

    def hashes(self, column: Column) -> Hashes:
        values = _finite(column, self.name)
        # Adding 0 turns -0 into 0, and NaN has many bit patterns.
        return np.where(np.isnan(values), np.inf, values + 0.0).view(np.uint64)


@dataclass(frozen=True)
class _ScaledInput(NumberInput):
    """`(clip(value, low, high) - shift) / scale`, then a missing flag if training had gaps."""

    fill: float
    low: float
    high: float
    shift: float
    scale: float
    flags_missing: bool
    shares: Sequence[float] = ()
    """If it has the flag, the share of the training rows that set it."""

    @classmethod
    def fit(cls, name: str, column: Column) -> Self:
        values = _finite(column, name)
        known = values[~np.isnan(values)]
        mean = float(known.mean()) if len(known) else 0.0
        # A constant's deviation comes out as rounding error, not as 0.
        spread = float(known.std()) if len(known) and np.ptp(known) else 0.0
        # A slip such as 9999 must not outweigh every other input, so values are held to the
        # training range, widened by its own width on each side.
        least, most = (float(known.min()), float(known.max())) if len(known) else (mean, mean)
        low, high = 2 * least - most, 2 * most - least
        shares = [1 - len(known) / len(values)] if len(known) < len(values) else []
        return cls(name, mean, low, high, mean, spread or 1.0, bool(shares), shares)

    @property
    def width(self) -> int:
        return 1 + self.flags_missing

    def write(self, column: Column, out: Floats) -> None:
        values = _finite(column, self.name)
        missing = np.isnan(values)
        held = np.where(missing, self.fill, values).clip(self.low, self.high)
        out[:, 0] = ((held - self.shift) / self.scale).clip(-_LARGEST, _LARGEST)
        if self.flags_missing:
            out[:, 1] = missing

    def encode_number(self, value: float) -> float:
        scaled = (min(max(value, self.low), self.high) - self.shift) / self.scale
        return min(max(scaled, -_LARGEST), _LARGEST)


@dataclass(frozen=True)
class CategoricalInput:
    """One input for each value, then one for missing if training had gaps. Others are all 0."""

    kind: ClassVar[FeatureKind] = "categorical"
    name: str
    values: Sequence[str]
    flags_missing: bool
    as_written: bool = False
    """Whether the values are codes, among which `410.1` and `410.10` differ."""
    matches_spellings: bool = False
    """Whether `MALE.` counts as `Male`. Models from before this setting take it for unseen."""
    shares: Sequence[float] = field(default=(), kw_only=True)
    """The share of the training rows that set each input. Older models lack them."""

    @classmethod
    def fit(cls, name: str, column: Column) -> Self:
        as_written = bool(colliding_codes(column))
        found = _categories(column, name, as_written)
        counts = pa.table({"key": found.keys, "count": found.counts()})
        ranked = counts.filter(pc.field("count") > 0).sort_by(
            [("count", "descending"), ("key", "ascending")]
        )
        kept = dict(zip(*ranked[:MAX_CATEGORIES].to_pydict().values(), strict=True))
        values, gaps = sorted(kept), int(np.count_nonzero(found.codes == UNKNOWN))
        shares = [count / len(column) for count in (*map(kept.__getitem__, values), gaps) if count]
        return cls(name, values, gaps > 0, as_written, True, shares=shares)

    @property
    def width(self) -> int:
        return len(self.values) + self.flags_missing

    def slots(self, column: Column) -> Ints:
        """The input that each row sets, or `UNKNOWN`."""
        found, keys, _ = self._read(column)
        places = pc.index_in(keys, pa.array(self.values, pa.string())).fill_null(UNKNOWN)
        slots = recode(found.codes, np.asarray(places))
        return np.where((found.codes == UNKNOWN) & self.flags_missing, len(self.values), slots)

    def hashes(self, column: Column) -> Hashes:
        found, keys, _ = self._read(column)
        return np.append(hash_text(keys), np.uint64(0))[found.codes]

    def new_values(self, column: Column) -> NewValues:
        found, keys, respelled = self._read(column)
        is_known = np.asarray(pc.is_in(keys, pa.array(self.values, pa.string())))
        # With more values than inputs, a value that sets none may well have been met in training.
        counts = found.counts() * ~is_known * (len(self.values) != MAX_CATEGORIES)
        order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
        unseen = zip(found.names.take(order).to_pylist(), counts[order].tolist(), strict=True)
        if not self.as_written and (codes := colliding_codes(column)):
            respelled[codes[1]] = codes[0]
        return NewValues(self.values, respelled, dict(unseen))

    def _read(self, column: Column) -> tuple[Categories, pa.Array, dict[str, str]]:
        """The column's values, their keys as training spelled them, and the loose matches."""
        found = _categories(column, self.name, self.as_written, self.values)
        is_exact = self.as_written and is_text((column := simplify(column)).type)
        if self.as_written:
            refuse_lost_zeros(self.name, column, self.values)
        aliases, known = {} if is_exact else self.aliases, set(self.values)
        keys = [aliases.get(key, key) for key in found.keys.to_pylist()]
        new = [key for key in keys if key not in known and self.matches_spellings]
        matched = match_spellings(new, self.values, numbers=not is_exact) if new else {}
        return found, pa.array([matched.get(key, key) for key in keys], pa.string()), matched

    @cached_property
    def aliases(self) -> dict[str, str]:
        """7 for `007` and 1 for `true`, as other readers deliver them, where that is clear."""
        numeric = [_as_number(value) for value in self.values]
        uses = Counter(numeric)
        pairs = zip(numeric, self.values, strict=True)
        return {number: value for number, value in pairs if number != value and uses[number] == 1}


@dataclass(frozen=True)
class EmbeddingInput:
    """`(vector - shift) / scale` and no more, so that it can be folded into a linear layer."""

    kind: ClassVar[FeatureKind] = "embedding"
    name: str
    shift: Sequence[float]
    scale: Sequence[float]

    @classmethod
    def fit(cls, name: str, column: Column, standardise: bool) -> Self:
        column = simplify(column)
        width = first_width(column) or 0
        if not standardise or not len(column):
            return cls(name, [0.0] * width, [1.0] * width)
        total, squares = np.zeros(width), np.zeros(width)
        for _, block in blocks(column, name, width):
            total += block.sum(axis=0, dtype=np.float64)
        mean = total / len(column)
        for _, block in blocks(column, name, width):
            squares += np.square(block - mean).sum(axis=0)
        spread = np.sqrt(squares / len(column))
        varies = spread > 1e-12 * np.abs(mean)
        usual = np.median(spread[varies]) if varies.any() else 1.0
        # Nothing is clipped, so a unit that hardly fired in training must not be magnified.
        scale = np.where(varies, np.maximum(spread, usual / 100), usual)
        return cls(name, mean.tolist(), scale.tolist())

    @property
    def width(self) -> int:
        return len(self.shift)

    def write(self, column: Column, out: Floats) -> None:
        shift, scale = np.array(self.shift), np.array(self.scale)
        for rows, block in blocks(simplify(column), self.name, self.width):
            out[rows] = ((block - shift) / scale).clip(-_LARGEST, _LARGEST)

    def hashes(self, column: Column) -> Hashes:
        hashes = np.empty(len(column), dtype=np.uint64)
        factors = mix(np.arange(self.width, dtype=np.uint64)) | np.uint64(1)
        for rows, block in blocks(simplify(column), self.name, self.width):
            hashes[rows] = (block + np.float32(0)).view(np.uint32) @ factors
        return hashes


Input = NumberInput | CategoricalInput | EmbeddingInput


@dataclass(frozen=True)
class TableEncoder:
    _KINDS: ClassVar[Mapping[str, type[Input]]] = {
        "numeric": _ScaledInput,
        "categorical": CategoricalInput,
        "embedding": EmbeddingInput,
    }
    _inputs: tuple[Input, ...]

    @classmethod
    def fit(cls, table: pa.Table, features: Sequence[Feature]) -> Self:
        def fit_one(name: str, kind: str) -> Input:
            if kind == "numeric":
                return _ScaledInput.fit(name, table[name])
            if kind == "embedding":
                return EmbeddingInput.fit(name, table[name], standardise=True)
            return CategoricalInput.fit(name, table[name])

        require_columns(table, [feature.name for feature in features])
        return cls(tuple(fit_one(feature.name, feature.kind) for feature in features))

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        return cls(
            tuple(
                cls._KINDS[entry["kind"]](**{key: entry[key] for key in entry if key != "kind"})
                for entry in stored["inputs"]
            )
        )

    def to_json(self) -> dict[str, Any]:
        return {"inputs": [{"kind": entry.kind, **asdict(entry)} for entry in self._inputs]}

    @property
    def features(self) -> tuple[Feature, ...]:
        return tuple(Feature(entry.name, entry.kind) for entry in self._inputs)

    @property
    def inputs(self) -> tuple[Input, ...]:
        return self._inputs

    def only(self, names: Collection[str]) -> Self:
        return type(self)(tuple(entry for entry in self._inputs if entry.name in names))

    def for_columns(self, names: Collection[str]) -> Self:
        """With its columns named as some rows name them, if its library has respelled some."""
        return self

    @property
    def embedding_widths(self) -> dict[str, int]:
        return {entry.name: entry.width for entry in self._inputs if entry.kind == "embedding"}

    @property
    def columns(self) -> list[str]:
        return [entry.name for entry in self._inputs]

    @property
    def width(self) -> int:
        return sum(entry.width for entry in self._inputs)

    @property
    def input_features(self) -> Ints:
        return np.repeat(np.arange(len(self._inputs)), [entry.width for entry in self._inputs])

    def mean_row(self, warnings: list[Notice]) -> Floats:
        """The mean of the encoded training rows, whose quantities were standardised to 0."""
        means: list[float] = []
        guessed = []
        for entry in self._inputs:
            if isinstance(entry, CategoricalInput) and len(entry.shares) != entry.width:
                guessed.append(entry.name)
                means += [1 / entry.width for _ in range(entry.width)]
            else:
                flags = getattr(entry, "shares", ())[: entry.width]
                means += [*[0.0] * (entry.width - len(flags)), *flags]
        if guessed:
            message = (
                f"The model is too old to know how common the values of {show_some(guessed)} are, "
                "so its reasons take them to be equally common. Train it again for better reasons."
            )
            warnings.append(Notice("reference_guessed", message))
        return np.array(means)

    def continuous_mask(self, without: Collection[str] = ()) -> Mask:
        """The inputs that are quantities, less those of the columns `without`."""
        return np.array(
            [
                entry.name not in without
                and (entry.kind == "embedding" or (entry.kind == "numeric" and place == 0))
                for entry in self._inputs
                for place in range(entry.width)
            ],
            dtype=bool,
        )

    def encode(self, table: pa.Table) -> Floats:
        return self.pack(table).unpack(slice(None))

    def pack(self, table: pa.Table) -> PackedRows:
        require_columns(table, self.columns)
        is_hot = [isinstance(entry, CategoricalInput) for entry in self._inputs]
        is_dense = ~np.repeat(np.array(is_hot, dtype=bool), [e.width for e in self._inputs])
        dense = np.empty((table.num_rows, is_dense.sum()), dtype=np.float32)
        hot = np.empty((table.num_rows, sum(is_hot)), dtype=np.int32)
        start, hot_columns = 0, iter(hot.T)
        for entry in self._inputs:
            if isinstance(entry, CategoricalInput):
                slots = entry.slots(table[entry.name])
                next(hot_columns)[:] = np.where(slots == UNKNOWN, UNKNOWN, start + slots)
            else:
                first = is_dense[:start].sum()
                entry.write(table[entry.name], dense[:, first : first + entry.width])
            start += entry.width
        return PackedRows(is_dense, dense, hot)

    def new_values(self, table: pa.Table) -> dict[str, NewValues]:
        """By column, the categories that training never met."""
        categorical = (entry for entry in self._inputs if isinstance(entry, CategoricalInput))
        return {entry.name: entry.new_values(table[entry.name]) for entry in categorical}

    def warnings(self, table: pa.Table) -> list[Notice]:
        return category_warnings(self.new_values(table))

    def fingerprints(self, table: pa.Table) -> Hashes:
        """A hash of each row's values in the encoder's columns."""
        require_columns(table, self.columns)
        hashes = np.zeros(table.num_rows, dtype=np.uint64)
        for entry in sorted(self._inputs, key=lambda entry: entry.name):
            hashes = mix(hashes ^ mix(entry.hashes(table[entry.name])))
        return hashes


def require_columns(table: pa.Table, names: Sequence[str]) -> None:
    present = set(table.column_names)
    if missing := [name for name in names if name not in present]:
        spare = sorted(present.difference(names))
        raise InputError(
            "missing_column",
            f"The model needs columns that the rows lack: {show_some(missing)}.",
            hint=f"Add them, or rename others. {suggest(missing[0], spare)}"
            if spare
            else "Add them. Their cells may be empty.",
        )


def _finite(column: Column, name: str) -> Floats:
    values = numbers(column, name)
    if (huge := np.abs(values) > _LARGEST).any():
        raise InputError(
            "infinite_value",
            f"Column {name!r} holds {values[huge][0]}, which is too large to compute with.",
            hint="Replace it with a finite number, or leave the cell empty.",
        )
    return values


def _categories(
    column: Column, name: str, as_written: bool, known: Sequence[str] = ()
) -> Categories:
    """`NA` and its like count as missing, since pandas and a small CSV deliver them that way.

    An uploaded booster may have them among its `known` values.
    """
    found = categories(column, name, as_written=as_written)
    is_known = pc.is_in(found.keys, pa.array(known, pa.string()))
    kept = np.asarray(pc.or_(is_known, without_markers(found.keys).is_valid()))
    codes = recode(found.codes, np.where(kept, kept.cumsum() - 1, UNKNOWN))
    return Categories(found.keys.filter(kept), found.names.filter(kept), codes)


def _as_number(value: str) -> str:
    """The key that a value gets where its column is read as numbers."""
    if re.fullmatch(r"[1-9][0-9]{0,2}(,[0-9]{3})+", value):
        return value.replace(",", "")
    if re.fullmatch(r"[0-9]{1,15}([.,][0-9]+)?([eE][0-9]{1,2})?", value):
        return str(as_text(pa.array([float(value.replace(",", "."))]))[0].as_py())
    return {"true": "1", "false": "0"}.get(value, value)
