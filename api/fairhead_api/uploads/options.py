"""An upload's options, which come as query parameters or as fields of its form."""

import csv
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from fastapi import Depends, Query

from fairhead.data.options import ReadOptions
from fairhead.errors import InputError
from fairhead_api.http.bodies import check_text
from fairhead_api.http.validation import validate_fields

_LISTED = 'separated by commas; put "quotes" around one that holds a comma'


def _from_query(
    columns: Annotated[
        str | None, Query(description=f"Names for a file without a header, {_LISTED}.")
    ] = None,
    header: Annotated[
        Literal["true", "false"] | None,
        Query(description="By default true, unless `columns` is given."),
    ] = None,
    delimiter: Annotated[str | None, Query(description="One character, or `tab`.")] = None,
    encoding: Annotated[str | None, Query(description="By default utf-8.")] = None,
    decimal: Annotated[Literal[".", ","] | None, Query(description="The decimal mark.")] = None,
    sheet: Annotated[str | None, Query(description="The name of a workbook's sheet.")] = None,
    types: Annotated[
        str | None, Query(description=f"`column:text` or `column:number`, {_LISTED}.")
    ] = None,
) -> dict[str, str]:
    given = {
        "columns": columns,
        "header": header,
        "delimiter": delimiter,
        "encoding": encoding,
        "decimal": decimal,
        "sheet": sheet,
        "types": types,
    }
    return {name: value for name, value in given.items() if value is not None}


QueryOptions = Annotated[dict[str, str], Depends(_from_query)]


def read_options(given: Mapping[str, str | list[str]]) -> ReadOptions:
    fields: dict[str, Any] = dict(given)
    for name, value in given.items():
        if isinstance(value, str):
            check_text(value, name)
            fields[name] = _split(value, name) if name in ("columns", "types") else value
    if "types" in fields:
        fields["types"] = dict(entry.rpartition(":")[::2] for entry in fields["types"])
    return validate_fields(ReadOptions, fields)


def _split(text: str, field: str) -> list[str]:
    try:
        return [cell.strip() for cell in next(csv.reader([text], skipinitialspace=True), [])]
    except csv.Error as error:
        hint = f"Write them on one line, {_LISTED}."
        raise InputError("invalid_value", "This is not a list.", field=field, hint=hint) from error
