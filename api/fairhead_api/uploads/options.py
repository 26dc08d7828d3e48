"""The options for reading a dataset, which come as query parameters or as form fields."""

import csv
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Annotated, Any, Literal

from fastapi import Depends, Query

from fairhead.common.errors import InputError
from fairhead.data.options import ReadOptions
from fairhead_api.http.bodies import check_text
from fairhead_api.http.validation import validate_fields

_LISTED = 'separated by commas; put "quotes" around one that holds a comma'


def _query(description: str) -> Any:
    return Query(description=description)


@dataclass(frozen=True)
class _QueryOptions:
    """`ReadOptions` as a query string spells them. `ReadOptions` checks the values."""

    columns: Annotated[str | None, _query(f"Names for a file without a header, {_LISTED}.")] = None
    header: Annotated[
        Literal["true", "false"] | None, _query("By default true, unless `columns` is given.")
    ] = None
    delimiter: Annotated[str | None, _query("One character, or `tab`.")] = None
    encoding: Annotated[str | None, _query("By default utf-8.")] = None
    decimal: Annotated[Literal[".", ","] | None, _query("The decimal mark.")] = None
    sheet: Annotated[str | None, _query("The name of a workbook's sheet.")] = None
    types: Annotated[str | None, _query(f"`column:text` or `column:number`, {_LISTED}.")] = None
    skip_rows: Annotated[int | None, _query("How many leading rows to leave out.")] = None
    skip_footer: Annotated[int | None, _query("How many trailing rows to leave out.")] = None
    missing: Annotated[
        list[str] | None, _query(f"Further values that mean missing, repeated or {_LISTED}.")
    ] = None

    def parse(self, form: Mapping[str, str | list[str]]) -> ReadOptions:
        """Combines the query with a form's fields. The query wins where both give an option."""
        fields = dict(form) | {k: value for k, value in asdict(self).items() if value is not None}
        for name, value in fields.items():
            if name == "missing" and isinstance(value, list):
                value = ", ".join(value)
            if isinstance(value, str):
                check_text(value, name)
                if name == "missing" and fields.get("decimal") == ",":
                    _refuse_bare_decimal_comma(value)
                is_list = name in ("columns", "types", "missing")
                fields[name] = _split(value, name) if is_list else value
        if "types" in fields:
            fields["types"] = dict(entry.rpartition(":")[::2] for entry in fields["types"])
        return validate_fields(ReadOptions, fields)


QueryOptions = Annotated[_QueryOptions, Depends()]


def _refuse_bare_decimal_comma(markers: str) -> None:
    """Splitting `-999,0` at its comma would turn every 0 in the file into a missing value."""
    if re.search(r"\d,\d", re.sub(r'"[^"]*"', "", markers)):
        detail = "With a decimal comma, a comma between digits could be one value or two."
        hint = 'Write "-999,0" in quotes for one value, or 98, 99 with a space for two.'
        raise InputError("invalid_value", detail, field="missing", hint=hint)


def _split(text: str, field: str) -> list[str]:
    try:
        return [cell.strip() for cell in next(csv.reader([text], skipinitialspace=True), [])]
    except csv.Error as error:
        hint = f"Write them on one line, {_LISTED}."
        raise InputError("invalid_value", "This is not a list.", field=field, hint=hint) from error
