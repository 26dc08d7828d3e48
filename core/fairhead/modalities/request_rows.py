"""The rows of a request for predictions, as JSON gives them, and errors that name their place."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

from fairhead.common.errors import InputError, Notice, suggest
from fairhead.common.limits import Limits

_ROWS_HINT = 'Send JSON such as {"rows": [{"column": "value"}]}.'


class RequestReader(ABC):
    """Turns a request's JSON objects, or the bytes of its files, into batches without torch."""

    @abstractmethod
    def batches(self, rows: Sequence[Any], limits: Limits, warnings: list[Notice]) -> Iterator[Any]:
        """Each is small, and may be overwritten by the next. An error's `field` names its row."""

    def plain_batch(self, rows: Sequence[Any]) -> Any | None:
        """All the rows in microseconds, or None if any needs more work, a warning or an error."""
        return None


def named_rows(rows: Sequence[Any]) -> list[dict[str, Any]]:
    """Without the spaces around column names, which a dataset drops too. An exact name wins."""
    for index, row in enumerate(rows):
        if isinstance(row, bytes):
            message = "This model takes rows, not files."
            raise InputError("model_mismatch", message, field="file", hint=_ROWS_HINT)
        if not isinstance(row, dict):
            message = f"Row {index} is not a JSON object."
            raise InputError("invalid_value", message, field=f"rows.{index}", hint=_ROWS_HINT)
    return [{(bare := name.strip()): row.get(bare, row[name]) for name in row} for row in rows]


def cells_of(rows: Sequence[dict[str, Any]], names: Sequence[str]) -> dict[str, list[Any]]:
    """Every row must have every column, so that a misspelt name cannot pass for an empty cell."""
    wanted = set(names)
    for index, row in enumerate(rows):
        if not row.keys() >= wanted:
            name = next(name for name in names if name not in row)
            spare = [other[:100] for other in row if other not in wanted][:1000]
            hint = "Add it, with null if its value is missing."
            if spare:
                hint += f" Or rename another. {suggest(name, spare)}"
            message = f"Row {index} has no column {name!r}."
            raise InputError("missing_column", message, field=f"rows.{index}.{name}", hint=hint)
    return {name: [row[name] for row in rows] for name in names}


def wrong_cell(index: int, name: str, code: str, fault: str, hint: str | None) -> InputError:
    """`fault` completes "Column 'age' in row 3 ..."."""
    message = f"Column {name!r} in row {index} {fault}."
    return InputError(code, message, field=f"rows.{index}.{name}", hint=hint)


def invalid_text(index: int, name: str) -> InputError:
    fault = "holds half of a surrogate pair"
    return wrong_cell(index, name, "invalid_text", fault, "Send valid Unicode.")
