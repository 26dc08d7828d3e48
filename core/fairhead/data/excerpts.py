"""Small parts of a dataset, for someone who checks how it was read or writes a spec for it."""

import pyarrow.compute as pc
import pyarrow.parquet as pq

from fairhead.common.errors import InputError, suggest
from fairhead.data.dataset import Dataset
from fairhead.data.profile import ValueCount, storable

MOST_COLUMNS = 200
MOST_VALUES = 1000


def first_rows(dataset: Dataset, count: int) -> list[dict[str, str | None]]:
    """Each cell as short text, or None if it is missing. A wide table gives its first columns."""
    names = [column.name for column in dataset.profile.columns[:MOST_COLUMNS]]
    with pq.ParquetFile(dataset.table_path, pre_buffer=False) as file:
        batch = next(file.iter_batches(count, [0], use_threads=False)).select(names)
    return [
        {name: None if cell is None else str(storable(cell)) for name, cell in row.items()}
        for row in batch.to_pylist()
    ]


def values_of(dataset: Dataset, name: str) -> list[ValueCount]:
    """All of a column's values, the commonest first."""
    columns = {column.name: column for column in dataset.profile.columns}
    if name not in columns:
        message = f"The dataset has no column {name!r}."
        raise InputError("unknown_column", message, field="column", hint=suggest(name, columns))
    if not 0 < columns[name].distinct <= MOST_VALUES or columns[name].more_distinct:
        message = f"Values are listed only for a column that has 1 to {MOST_VALUES:,} of them."
        hint = "The dataset's profile has each column's commonest values."
        raise InputError("too_many_values", message, field="column", hint=hint)
    counts = pc.value_counts(dataset.table([name], compact=True)[name].drop_null()).to_pylist()
    counts.sort(key=lambda each: -each["counts"])
    return [ValueCount(value=storable(each["values"]), count=each["counts"]) for each in counts]
