"""Writes CSV in which a spreadsheet cannot run users' text as a formula."""

from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

_FORMULA = r"^'*[=+\-@\t\r][\s\S]"
_NUMBER = r"^[+-]?\d+(\.\d+)?$"


def write_csv(table: pa.Table, target: str | IO[bytes]) -> None:
    names = _as_text(pa.array(table.column_names)).to_pylist()
    pyarrow.csv.write_csv(pa.table(list(map(_as_text, table.columns)), names=names), target)


def _as_text(column: pa.Array) -> pa.Array:
    """Puts an apostrophe before text that a spreadsheet would run as a formula."""
    if not (pa.types.is_string(column.type) or pa.types.is_large_string(column.type)):
        return column
    runs = pc.and_not(
        pc.match_substring_regex(column, _FORMULA), pc.match_substring_regex(column, _NUMBER)
    )
    return pc.if_else(runs, pc.utf8_replace_slice(column, 0, 0, "'"), column)
