"""Reads a column that holds a list of names in each cell, however the file wrote it."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairhead.common.arrays import Ints
from fairhead.common.errors import InputError
from fairhead.common.population import UNKNOWN
from fairhead.data.profile import is_numeric
from fairhead.data.rows import Rows
from fairhead.data.values import (
    MARKERS,
    Categories,
    as_text,
    categories,
    is_plain,
    is_text,
    recode,
    show,
    simplify,
)

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ITEM = rf"(?:np\.str_\()?({_QUOTED})\)?|([+-]?\d+(?:\.\d*)?)|None|null|nan"
_ITEMS = rf"\s*(?:(?:{_ITEM})(?:[\s,]+|(?=[\])}}])))*"
_WRITTEN_LIST = re.compile(rf"\[{_ITEMS}\]|\({_ITEMS}\)|\{{{_ITEMS}\}}|set\(\)")
"""As JSON writes a list, or Python a list, tuple or set, or NumPy an array."""
_BRACKETS = ("[]", "{}")
_BETWEEN = "\x1f"
_LARGEST_CODE = 2**24
"""Lists of numbers are stored in float32, which would merge larger codes."""

Items = list[str] | None


@dataclass(frozen=True)
class Lists:
    codes: Ints
    """Each row's index among the distinct cells, or `UNKNOWN` if its cell is missing."""
    count: int
    items: Categories
    """The items of the distinct cells, one cell after another."""
    owners: Ints
    """The cell that each item belongs to."""


def read_lists(rows: Rows, name: str, separator: str | None, field: str) -> Lists | None:
    """None if the column holds one value in each cell."""
    if separator is None and all(is_numeric(columns[name]) for columns in rows.profiles):
        return None
    columns = [dataset.table([name], compact=True)[name] for dataset in rows.datasets]
    cells, written, codes = list[Items](), list[str | None](), []
    is_list = separator is not None
    for column in columns:
        column = column.combine_chunks()
        is_nested = hasattr(column.type, "value_field")
        texts, found = _distinct(column, name, field)
        codes.append(np.where(found == UNKNOWN, UNKNOWN, found + len(cells)))
        if is_nested:
            cells += [text.split(_BETWEEN) for text in texts]
        else:
            cells += [_parse(text, separator) for text in texts]
        written += [None] * len(texts) if is_nested else texts
        is_list |= is_nested
        if pa.types.is_binary(column.type):  # As JSON's lists of text are stored, and its records.
            if all(cell is None for cell in cells[-len(texts) :]):
                raise _unsupported(name, field)
            is_list = True
    if not (is_list or _are_lists(cells, written)):
        return None
    places = np.arange(len(cells))
    for place, (cell, text) in enumerate(zip(cells, written, strict=True)):
        if cell is None and text is not None:
            if text.startswith(("[", "{")):
                raise _unreadable(name, text, field)
            cells[place] = [text]
        if text is not None and text.lower() in MARKERS:
            places[place] = UNKNOWN
    owners = np.repeat(np.arange(len(cells)), [len(cell or ()) for cell in cells])
    items = pa.array([item for cell in cells for item in cell or ()], pa.string())
    return Lists(recode(np.concatenate(codes), places), len(cells), categories(items, name), owners)


def _distinct(column: pa.Array, name: str, field: str) -> tuple[list[str], Ints]:
    """The distinct cells as text, and each row's index into them."""
    if hasattr(column.type, "value_field"):
        items = simplify(column.flatten())
        if not is_plain(items.type):
            raise _unsupported(name, field)
        if items.type == pa.float32() and not _are_codes(items):
            raise _unsupported(name, field)
        offsets = np.append(0, np.asarray(pc.list_value_length(column).fill_null(0)).cumsum())
        text = as_text(items).fill_null("")
        lists = pa.ListArray.from_arrays(offsets.astype(np.int32), text, mask=column.is_null())
        column = pc.binary_join(lists, _BETWEEN)
    elif pa.types.is_binary(column.type):
        with suppress(pa.ArrowInvalid):
            column = column.cast(pa.string())
    if not (is_plain(column.type) or pa.types.is_dictionary(column.type)):
        raise _unsupported(name, field)
    encoded = pc.dictionary_encode(column)
    values = encoded.dictionary if is_text(encoded.dictionary.type) else as_text(encoded.dictionary)
    return values.to_pylist(), np.asarray(encoded.indices.cast(pa.int64()).fill_null(UNKNOWN))


def _are_codes(numbers: pa.Array) -> bool:
    values = np.asarray(numbers.drop_null())
    return bool(((values == np.floor(values)) & (np.abs(values) < _LARGEST_CODE)).all())


def _parse(text: str, separator: str | None) -> Items:
    if _WRITTEN_LIST.fullmatch(text) and (separator is None or re.search(_QUOTED, text)):
        return [_unquoted(quoted) if quoted else bare for quoted, bare in re.findall(_ITEM, text)]
    if separator is None:
        return None
    # Spark and Postgres write brackets, but no quotes.
    return (text[1:-1] if text[:1] + text[-1:] in _BRACKETS else text).split(separator)


def _unquoted(quoted: str) -> str:
    with suppress(ValueError):
        return str(json.loads(quoted)).encode(errors="replace").decode()
    escaped = quoted[1:-1].encode("latin-1", "backslashreplace")
    return escaped.decode("unicode_escape", "replace").encode(errors="replace").decode()


def _are_lists(cells: list[Items], written: list[str | None]) -> bool:
    """Whether text holds lists. Pairs alone are names, such as `[18, 25]` or `('F', 'old')`."""
    known = [(c, t) for c, t in zip(cells, written, strict=True) if t and t.lower() not in MARKERS]
    lengths = {len(cell) for cell, _ in known if cell is not None}
    if all(cell is not None for cell, _ in known):
        return len(lengths) > 1 or (lengths == {1} and any(_has_quotes(t) for _, t in known))
    return any(cell is not None and _has_quotes(text) for cell, text in known)


def _has_quotes(text: str) -> bool:
    return "'" in text or '"' in text


def _unsupported(name: str, field: str) -> InputError:
    return InputError(
        "unsupported_column",
        f"Column {name!r} holds records, bytes, or lists of other things than names.",
        field=field,
        hint="Give each cell one name or a list of names. Whole numbers of up to seven digits can "
        "serve as names.",
    )


def _unreadable(name: str, text: str, field: str) -> InputError:
    return InputError(
        "malformed_list",
        f"Column {name!r} holds lists, but {show(text)} is not one.",
        field=field,
        hint='Write it as ["a", "b"]. If the names have no quotes, set the column\'s `separator`.',
    )
