"""What pandas puts into Arrow and Parquet besides plain columns."""

import json
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc


def stored_index(schema: pa.Schema) -> list[str]:
    """The columns in which pandas keeps a frame's index."""
    stored = (schema.pandas_metadata or {}).get("index_columns", [])
    return [name for name in stored if name in schema.names]


def spell_as_pandas(column: pa.Array, metadata: dict[bytes, bytes] | None = None) -> pa.Array:
    """Writes intervals and periods as pandas prints them, and leaves other columns alone.

    Arrow knows their types only once pandas has registered them. Until then they are in `metadata`.
    """
    kind, noted = getattr(column.type, "value_type", column.type), metadata or {}
    name = getattr(kind, "extension_name", noted.get(b"ARROW:extension:name", b"").decode())
    if name not in ("pandas.interval", "pandas.period"):
        return column
    stored = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    stored = stored.dictionary_decode() if pa.types.is_dictionary(stored.type) else stored
    is_registered = isinstance(kind, pa.ExtensionType)
    details = json.loads(
        kind.__arrow_ext_serialize__() if is_registered else noted[b"ARROW:extension:metadata"]
    )
    stored = stored.storage if is_registered else stored
    if name == "pandas.interval":
        return _spell_intervals(stored, details["closed"])
    spelled = _spell_periods(stored, details["freq"].partition("-")[0])
    return column if spelled is None else spelled


def _spell_intervals(edges: pa.Array, closed: str) -> pa.Array:
    left, right = (edge.cast(pa.string()) for edge in edges.flatten())
    if pa.types.is_floating(edges.type[0].type):
        left, right = (pc.replace_substring_regex(e, r"^-?\d+$", r"\0.0") for e in (left, right))
    start = "[" if closed in ("left", "both") else "("
    end = "]" if closed in ("right", "both") else ")"
    return pc.binary_join_element_wise(start, left, ", ", right, end, "")


def _spell_periods(counts: pa.Array, unit: str) -> pa.Array | None:
    """A period is stored as the number of such units since 1970."""
    encoded = counts.dictionary_encode()
    numbers: Any = encoded.dictionary.to_numpy()
    if unit == "Q":
        names = [f"{1970 + number // 4}Q{number % 4 + 1}" for number in numbers]
    elif unit in ("D", "M", "Y"):
        names = numbers.astype(f"datetime64[{unit}]").astype(str).tolist()
    else:
        return None
    return pa.array(names, pa.string()).take(encoded.indices)
