"""Turns a table in memory into rows of plain JSON values, with no library for tables."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from datetime import date, time, timedelta
from decimal import Decimal
from typing import Any

from fairhead_client.errors import FairheadError

Row = dict[str, Any]


def as_rows(data: Any) -> Iterator[Row]:
    """From a pandas or Polars frame, an Arrow table, a dict of columns or a list of dicts."""
    for row in _rows(data):
        yield {str(name): _cell(value) for name, value in row.items()}


def _rows(data: Any) -> Iterable[Mapping[Any, Any]]:
    if isinstance(data, Sequence) and all(isinstance(row, Mapping) for row in data):
        return data
    if isinstance(data, Mapping) or (hasattr(data, "columns") and hasattr(data, "items")):
        return _rows_of_columns(list(data.items()))
    if hasattr(data, "column_names"):
        return _rows_of_columns(list(zip(data.column_names, data.columns, strict=True)))
    if hasattr(data, "iter_rows"):
        return _rows_of_columns([(name, data[name]) for name in data.columns])
    raise FairheadError(
        "unsupported_format",
        f"A value of type {type(data).__name__} is not a table.",
        hint="Pass a DataFrame, an Arrow table, a dict of columns or a list of dicts.",
    )


def _rows_of_columns(columns: Sequence[tuple[Any, Any]]) -> Iterator[Row]:
    by_name: dict[str, Any] = {}
    for key, values in columns:
        if (name := str(key)) in by_name:
            detail = f"Two columns are called {name!r}."
            raise FairheadError("duplicate_column", detail, hint="Give each its own name.")
        if isinstance(values, str | bytes | Mapping) or not isinstance(values, Sized):
            detail = f"Column {name!r} is a single value, not a list of values."
            hint = "Pass one row as a list of one dict."
            raise FairheadError("unsupported_format", detail, hint=hint)
        first, first_values = columns[0]
        if len(values) != len(first_values):
            detail = f"Column {name!r} has {len(values)} values, but {first!r} has "
            hint = "Give every column a value for each row."
            raise FairheadError("ragged_row", f"{detail}{len(first_values)}.", hint=hint)
        by_name[name] = values
    return (dict(zip(by_name, row, strict=True)) for row in zip(*by_name.values(), strict=True))


def _cell(value: Any) -> Any:
    if hasattr(value, "as_py"):
        value = value.as_py()
    elif hasattr(value, "tolist"):
        # A time in nanoseconds would otherwise become an integer.
        kind = getattr(getattr(value, "dtype", None), "kind", "")
        value = (value.astype(f"{kind}8[us]") if kind in ("M", "m") else value).tolist()
    if isinstance(value, Decimal) and value.is_finite():
        # As a string, 1.500 would be 1500 to a model that was trained on decimal commas.
        value = int(value) if value == value.to_integral_value() else float(value)
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, list | tuple):
        return [_cell(each) for each in value]
    if isinstance(value, Mapping):
        return {str(name): _cell(each) for name, each in value.items()}
    if isinstance(value, float) and math.isfinite(value):
        return value
    if str(value) in ("nan", "NaN", "<NA>", "NaT"):
        return None
    if isinstance(value, timedelta):
        return value.total_seconds()
    return value.isoformat() if isinstance(value, date | time) else str(value)
