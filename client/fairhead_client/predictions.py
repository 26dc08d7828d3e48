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


def read_predictions(path: Path, classes: Sequence[LabelValue], id_type: str | None) -> pa.Table:
    """`id_type` is that of the job's `id_column`, if it has one. No type is guessed."""
    with path.open(encoding="utf-8", newline="") as file:
        names = next(csv.reader(file))
    types = {name: _type(name, classes) for name in names}
    if id_type:
        types[names[-1]] = _ID_TYPES.get(id_type, pa.string())
    table = pyarrow.csv.read_csv(
        path,
        parse_options=pyarrow.csv.ParseOptions(newlines_in_values=True),
        convert_options=pyarrow.csv.ConvertOptions(
            column_types=types,
            null_values=[""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
        ),
    )
    names = _unescaped(pa.array(names)).to_pylist()
    return pa.table([_unescaped(column) for column in table.columns], names=names)


def _type(name: str, classes: Sequence[LabelValue]) -> pa.DataType:
    if name == "row":
        return pa.int64()
    if name == "prediction" and classes:
        return pa.array(classes).type
    is_score = name in ("score", "probability") or name.startswith("score_")
    return pa.float64() if is_score else pa.string()


def _unescaped(column: pa.Array) -> pa.Array:
    is_text = pa.types.is_string(column.type)
    return pc.replace_substring_regex(column, _ESCAPED, r"\1") if is_text else column
