"""Reads a job's predictions from CSV, restoring the original types of labels and ids."""

import csv
from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from fairhead_client.results import LabelValue

_ESCAPED = r"^'('*[=+\-@\t\r][\s\S])"
"""The apostrophe that keeps a spreadsheet from running text as a formula."""
_ID_TYPES = {"integer": pa.int64(), "number": pa.float64(), "boolean": pa.bool_()}


def read_predictions(
    path: Path, classes: Sequence[LabelValue], id_column: tuple[str, str] | None
) -> pa.Table:
    """`id_column` is the name and type of the job's, if it has one. No type is guessed."""
    with path.open(encoding="utf-8", newline="") as file:
        names = next(csv.reader(file))
    names = _unescaped(pa.array(names)).to_pylist()
    types = {name: _type(name, classes) for name in names}
    if id_column:
        name, kind = id_column
        types[f"id_{name}" if f"id_{name}" in types else name] = _ID_TYPES.get(kind, pa.string())
    table = pyarrow.csv.read_csv(
        path,
        read_options=pyarrow.csv.ReadOptions(column_names=names, skip_rows_after_names=1),
        parse_options=pyarrow.csv.ParseOptions(newlines_in_values=True),
        convert_options=pyarrow.csv.ConvertOptions(
            column_types=types,
            null_values=[""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
        ),
    )
    return pa.table([_unescaped(column) for column in table.columns], names=names)


def _type(name: str, classes: Sequence[LabelValue]) -> pa.DataType:
    if name == "row":
        return pa.int64()
    if name == "prediction" and classes:
        return pa.array(classes).type
    is_score = name in ("score", "probability") or name.startswith("score_")
    return pa.float64() if is_score or name.endswith("_contribution") else pa.string()


def _unescaped(column: pa.Array) -> pa.Array:
    is_text = pa.types.is_string(column.type)
    return pc.replace_substring_regex(column, _ESCAPED, r"\1") if is_text else column
