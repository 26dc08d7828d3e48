"""Rules about a table's columns that hold for every format."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from fairhead.data.options import ReadOptions
from fairhead.data.values import show_some, simplify
from fairhead.data.vectors import is_vector
from fairhead.errors import InputError
from fairhead.limits import Limits

_BATCH_BYTES = 8 << 20
INDEX_NAMES = ("", "Unnamed: 0", "__index_level_0__")
"""What pandas and R call a first column of row labels."""


@dataclass(frozen=True)
class Reading:
    """What a format's reader is given besides the file."""

    scratch: Path
    """An empty folder, which is removed afterwards."""
    options: ReadOptions
    limits: Limits
    as_text: Collection[str] = ()
    """Columns that stay as written, if the table has them."""


def batch_rows(row_bytes: float) -> int:
    return min(max(int(_BATCH_BYTES / max(row_bytes, 1)), 1), 131_072)


def count_columns(batch: pa.RecordBatch) -> int:
    """An embedding counts as many as its longest vector has numbers."""
    return sum(
        (pc.max(pc.list_value_length(column)).as_py() or 1) if is_vector(column.type) else 1
        for column in batch.columns
    )


def simplify_batch(batch: pa.RecordBatch) -> pa.RecordBatch:
    names = [name.strip() for name in batch.schema.names]
    first = int(len(names) > 1 and names[0] in INDEX_NAMES)
    check_names(names[first:])
    return pa.record_batch([simplify(c) for c in batch.columns[first:]], names=names[first:])


def stored_index(schema: pa.Schema) -> list[str]:
    """The columns in which pandas keeps a frame's index."""
    stored = (schema.pandas_metadata or {}).get("index_columns", [])
    return [name for name in stored if name in schema.names]


def check_names(names: Sequence[str]) -> None:
    for position, name in enumerate(names):
        if not name or "\0" in name:
            place = f"The column after {names[position - 1]!r}" if position else "The first column"
            raise InputError(
                "unnamed_column", f"{place} has no usable name.", hint="Name it or remove it."
            )
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(
            "duplicate_column",
            f"More than one column is called {show_some(repeated)}.",
            hint="Give each column its own name.",
        )
