"""Hashes that are the same in every process and version, for whole columns at once."""

from hashlib import md5

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fairhead.common.arrays import Ints
from fairhead.data.readers.base import connect

Hashes = NDArray[np.uint64]

_WORTH_A_CONNECTION = 20_000


def hash_text(text: pa.Array) -> Hashes:
    """Half of each value's MD5. DuckDB's own `hash` is faster, but may change between releases."""
    if len(text) < _WORTH_A_CONNECTION and not text.null_count:
        digests = (md5(value.encode(), usedforsecurity=False) for value in text.to_pylist())
        return np.frombuffer(b"".join(digest.digest()[8:] for digest in digests), "<u8")
    with connect() as connection:
        rows = connection.from_arrow(pa.table({"text": text}))
        hashes = rows.project("md5_number_lower(text) AS hash").fetchnumpy()["hash"]
    return np.asarray(hashes, dtype=np.uint64)


def mix(values: Hashes) -> Hashes:
    """One step of SplitMix64: a one-to-one map that spreads every bit over the whole word."""
    values = values + np.uint64(0x9E3779B97F4A7C15)
    values = (values ^ (values >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return values ^ (values >> np.uint64(31))


def by_first_row(codes: Ints | Hashes) -> Ints:
    """Renumbers the values from 0, in the order in which they first occur."""
    return np.asarray(pc.dictionary_encode(pa.array(codes)).indices, dtype=np.int64)
