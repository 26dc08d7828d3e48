"""Reads texts a batch at a time, from a job's datasets or from what a user passes."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from hashlib import blake2b
from os import PathLike
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from fairhead.common.errors import InputError
from fairhead.data.hashing import Hashes
from fairhead.data.rows import Rows
from fairhead.data.tables import as_texts
from fairhead.modalities.request_rows import cells_of, invalid_text, named_rows, wrong_cell

TextColumns = list[list[str]]
"""One list of texts, or two for pairs."""

_BATCH_ROWS = 1024
_SURROGATE = re.compile("[\ud800-\udfff]")
_HASHES: WeakKeyDictionary[Rows, dict[tuple[str, ...], Hashes]] = WeakKeyDictionary()
"""A job asks several times, and each answer reads every text."""


def stored_texts(rows: Rows, names: Sequence[str]) -> Iterator[TextColumns]:
    for dataset in rows.datasets:
        yield from dataset.texts(names, _BATCH_ROWS)


def hash_texts(rows: Rows, names: Sequence[str], *, exact: bool = False) -> Hashes:
    """Unless `exact`, texts that differ only in case or spacing are one, as for many models."""
    known = _HASHES.setdefault(rows, {})
    if (key := tuple(names)) not in known:
        found = bytearray()
        for columns in stored_texts(rows, names):
            for text in map("\0".join, zip(*columns, strict=True)):
                for form in (" ".join(text.casefold().split()), text):
                    found += blake2b(form.encode(), digest_size=8).digest()
        known[key] = np.frombuffer(found, "<u8").reshape(-1, 2)
    return known[key][:, int(exact)]


def given_texts(data: Any, names: Sequence[str]) -> Iterator[TextColumns]:
    """A string is one text, and never a file's name."""
    data = [data] if isinstance(data, str) else data
    is_table = isinstance(data, PathLike | Mapping) or hasattr(data, "columns")
    if not is_table:
        data = data.to_pylist() if hasattr(data, "to_pylist") else list(data)
        if not data:
            return
        if not isinstance(data[0], Mapping):
            data = dict(zip(names, _unzipped(data, len(names)), strict=True))
    columns = as_texts(data, names)
    for start in range(0, len(columns[0]), _BATCH_ROWS):
        yield [texts[start : start + _BATCH_ROWS] for texts in columns]


def request_texts(rows: Sequence[Any], names: Sequence[str]) -> TextColumns:
    columns = cells_of(named_rows(rows), names)
    return [[_text(cell, row, name) for row, cell in enumerate(columns[name])] for name in names]


def _text(cell: object, row: int, name: str) -> str:
    """As a JSON file's cell is read."""
    if isinstance(cell, list | dict):
        raise wrong_cell(row, name, "not_text", "is a list or an object", "Send a string.")
    if not isinstance(cell, str):
        return "" if cell is None or cell != cell else json.dumps(cell)
    if _SURROGATE.search(cell):
        raise invalid_text(row, name)
    return cell


def _unzipped(items: Sequence[Any], count: int) -> list[list[Any]]:
    rows = [each if isinstance(each, list | tuple | np.ndarray) else [each] for each in items]
    if any(len(row) != count for row in rows):
        wanted = "one text" if count == 1 else "a pair of texts"
        raise InputError("model_mismatch", f"This model takes {wanted} for each row.")
    return [list(column) for column in zip(*rows, strict=True)]
