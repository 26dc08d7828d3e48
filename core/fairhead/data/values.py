"""Reads a column of any Arrow type as numbers or as categories, with missing values."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairhead.common.arrays import Floats, Ints, Mask
from fairhead.common.errors import InputError
from fairhead.common.population import UNKNOWN
from fairhead.data.vectors import VECTOR, is_vector

Column: TypeAlias = pa.Array | pa.ChunkedArray

BLANKS = ("", "?")
"""Missing in any column."""
MARKERS = ("na", "n/a", "#n/a", "<na>", "nan", "null", "none", "\\n", "-", ".")
"""Missing among numbers, in any case. Among words they may be names: NA is also Namibia."""

# No leading zeros, and no more digits than an int64 holds: both mark a code, not a quantity.
WHOLE = r"(0|[1-9]\d{0,17})"
INTEGER = rf"[+-]?{WHOLE}"
EXPONENT = r"([eE][+-]?\d{1,3})?"
NUMBER = rf"[+-]?(({WHOLE}(\.\d*)?|\.\d+){EXPONENT}|(?i:inf|infinity))"
MINUS = "\N{MINUS SIGN}"
BOOLEAN = r"(?i:true|false)"
_ANY_NUMBER = rf"{NUMBER}|[+-]?\d+(\.\d*)?"
_TICKS = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
DATE = (
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/]\d\d?[-/]\d\d(\d\d)?|\d\d?\.\d\d?\.\d{4}"
    rf"|(\d\d?[- ])?{_MONTH}[- ](\d\d?,? )?\d\d(\d\d)?)(,?[T ]\d\d?:\d\d.*)?"
    r"|(19|20)\d\d-(0[1-9]|1[0-2])|\d\d?:\d\d:\d\d(\.\d+)?"
)


def is_text(kind: pa.DataType) -> bool:
    return bool(
        pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind)
    )


def is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind))


def matches(text: Column, pattern: str) -> Mask:
    found = pc.match_substring_regex(text, f"^(?:{pattern})$").fill_null(False)
    return np.asarray(found, dtype=bool)


def blank(column: Column, where: Column | Mask) -> Column:
    return pc.if_else(where, pa.scalar(None, column.type), column)


def trim(text: Column) -> Column:
    text = pc.utf8_trim_whitespace(text)
    return _without_words(text, BLANKS)


def without_markers(text: Column) -> Column:
    return _without_words(text, MARKERS)


def _without_words(text: Column, words: Sequence[str]) -> Column:
    """Blanks these lower-case words, in any case."""
    known = pa.array(words, pa.string())
    # Most text has none of them, which its short cells show at little cost.
    is_short = pc.less_equal(pc.binary_length(text), pa.scalar(max(map(len, words)), pa.int32()))
    if not pc.any(pc.is_in(pc.ascii_lower(text.filter(is_short)), known)).as_py():
        return text
    return blank(text, pc.is_in(pc.ascii_lower(text), known))


def without_values(column: pa.Array, markers: Sequence[str]) -> pa.Array:
    """Blanks text that equals a marker, and numbers that equal a marker's value."""
    if markers and is_text(column.type):
        return blank(column, pc.is_in(column, pa.array(markers, column.type)))
    if markers and is_number(column.type):
        kind = column.type if pa.types.is_floating(column.type) else pa.float64()
        codes = pa.array([float(m) for m in markers if re.fullmatch(NUMBER, m)], kind)
        return blank(column, pc.is_in(column.cast(kind, safe=False), codes))
    return column


def simplify(column: Column) -> Column:
    """As booleans, int64, floats, trimmed text or vectors, with null for missing."""
    kind = column.type
    if isinstance(kind, pa.BaseExtensionType) and is_vector(kind.storage_type):
        return simplify(column.cast(kind.storage_type))
    if is_vector(kind):
        return column.cast(VECTOR, safe=False)
    if pa.types.is_dictionary(kind):
        return simplify(column.cast(kind.value_type))
    if pa.types.is_floating(kind):
        column = column.cast(pa.float32()) if pa.types.is_float16(kind) else column
        return blank(column, pc.is_nan(column))
    if pa.types.is_decimal(kind) and kind.scale > 0:
        return column.cast(pa.string()).cast(pa.float64())
    if pa.types.is_duration(kind):
        return pc.divide(column.cast(pa.int64()).cast(pa.float64(), safe=False), _TICKS[kind.unit])
    if pa.types.is_integer(kind) or pa.types.is_decimal(kind):
        # Decided by type, not by value, so that every batch of a file agrees.
        too_wide = kind == pa.uint64() or (pa.types.is_decimal(kind) and kind.precision > 18)
        return column if too_wide else column.cast(pa.int64())
    if is_text(kind) or pa.types.is_temporal(kind) or pa.types.is_null(kind):
        # Values end up in reports, and Postgres stores no NUL.
        return trim(pc.replace_substring(column.cast(pa.string()), "\0", "\ufffd"))
    return column


def is_plain(kind: pa.DataType) -> bool:
    """Whether a simplified column holds one number, word or truth value in each cell."""
    return is_number(kind) or is_text(kind) or kind == pa.bool_() or pa.types.is_decimal(kind)


def as_text(column: Column) -> Column:
    """A simplified column as text, with whole numbers written as integers."""
    if not pa.types.is_floating(column.type):
        return column.cast(pa.string())
    whole = pc.and_(pc.equal(pc.floor(column), column), pc.less(pc.abs(column), 1e18))
    integers = blank(column, pc.invert(whole)).cast(pa.int64(), safe=False)
    return pc.coalesce(integers.cast(pa.string()), column.cast(pa.string()))


def canonical(text: pa.Array) -> pa.Array:
    """One spelling for each value: `1.0` becomes `1` and `TRUE` `true`, while `007` stays."""
    decimal = matches(text, rf"[+-]?(\d\.\d*{EXPONENT}|{WHOLE}\.\d*|\.\d+)|\+{WHOLE}|-0")
    if decimal.any():
        numbers = text.filter(decimal).cast(pa.float64())
        text = pc.replace_with_mask(text, decimal, as_text(numbers))
    return pc.if_else(matches(text, BOOLEAN), pc.ascii_lower(text), text)


def first_alike(values: pa.Array, keys: pa.Array) -> list[str]:
    """The values that share the smallest repeated key, sorted. Empty if no key is repeated."""
    distinct, counts = pc.value_counts(keys).flatten()
    repeated = pc.min(distinct.filter(pc.greater(counts, 1)))
    return sorted(values.filter(pc.equal(keys, repeated)).to_pylist())


@dataclass(frozen=True)
class Categories:
    keys: pa.Array
    """The distinct values in canonical spelling."""
    names: pa.Array
    """The same, as each was first written."""
    codes: Ints
    """Each row's index into `keys`, or `UNKNOWN`."""

    def counts(self, rows: Mask | None = None) -> Ints:
        codes = self.codes if rows is None else self.codes[rows]
        return np.bincount(codes + 1, minlength=len(self.keys) + 1)[1:]


def categories(
    column: Column, name: str, *, field: str | None = None, as_written: bool = False
) -> Categories:
    """`as_written` keeps codes such as `410.1` and `410.10` apart."""
    if not pa.types.is_dictionary(column.type):
        column = _plain(column, name, field)
        column = pc.dictionary_encode(column)
    if isinstance(column, pa.ChunkedArray):
        column = column.combine_chunks()
    values = _plain(column.dictionary, name, field)
    names = as_text(values)
    is_respelled = is_text(values.type) and not as_written
    merged = pc.dictionary_encode(canonical(names) if is_respelled else names)
    key_of_value = _codes(merged)
    keys, first = np.unique(key_of_value, return_index=True)
    codes = recode(_codes(column), key_of_value)
    return Categories(merged.dictionary, names.take(first[keys != UNKNOWN]), codes)


def recode(codes: Ints, new: Ints) -> Ints:
    """`new[codes]`, where `UNKNOWN` stays."""
    recoded: Ints = np.append(new, UNKNOWN).astype(np.int64)[codes]
    return recoded


def numbers(column: Column, name: str, *, field: str | None = None, first_row: int = 0) -> Floats:
    """As float64, with NaN for missing."""
    column = _plain(column, name, field)
    if is_text(column.type):
        text = pc.replace_substring(without_markers(column), MINUS, "-")
        text = pc.replace_substring_regex(text, "^(?i:true)$", "1")
        text = pc.replace_substring_regex(text, "^(?i:false)$", "0")
        stray = np.asarray(text.is_valid()) & ~matches(text, _ANY_NUMBER)
        if stray.any():
            row = int(stray.argmax())
            raise InputError(
                "not_a_number",
                f"Column {name!r} must hold numbers, but row {first_row + row} has "
                f"{show(text[row].as_py())}.",
                field=field,
                hint="Write a plain number with a decimal point, or leave the cell empty.",
            )
        column = text
    floats = column.cast(pa.float64(), safe=False)
    return np.asarray(floats.to_numpy(zero_copy_only=False), dtype=np.float64)


def show(value: object) -> str:
    """A cell for a message: quoted, and cut short."""
    text = repr(value)
    return text if len(text) <= 60 else f"{text[:57]}..."


def show_some(values: Iterable[object], most: int = 8) -> str:
    listed = list(values)
    more = f" and {len(listed) - most:,} more" if len(listed) > most else ""
    return ", ".join(map(show, listed[:most])) + more


def _codes(encoded: pa.DictionaryArray) -> Ints:
    return np.asarray(encoded.indices.cast(pa.int64()).fill_null(UNKNOWN))


def _plain(column: Column, name: str, field: str | None) -> Column:
    column = simplify(column)
    if not is_plain(column.type):
        raise InputError(
            "unsupported_column",
            f"Column {name!r} holds values of type {column.type}.",
            field=field,
            hint="Use a column with one number or word in each cell.",
        )
    return column
