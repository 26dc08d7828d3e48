"""An upload's options, which come as query parameters or as fields of its form."""

import csv
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from fastapi import Depends, Query
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError

from fairhead.data.options import ReadOptions
from fairhead.errors import InputError
from fairhead_api.json_body import check_text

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
        "types": types,
    }
    return {name: value for name, value in given.items() if value is not None}


QueryOptions = Annotated[dict[str, str], Depends(_from_query)]


def read_options(given: Mapping[str, str]) -> ReadOptions:
    fields: dict[str, Any] = {}
    for name in given.keys() & ReadOptions.model_fields.keys():
        check_text(given[name], name)
        fields[name] = _split(given[name], name) if name in ("columns", "types") else given[name]
    if "types" in fields:
        fields["types"] = dict(entry.rpartition(":")[::2] for entry in fields["types"])
    try:
        return ReadOptions.model_validate(fields)
    except ValidationError as error:
        faults = [{**fault, "loc": ("query", fault["loc"][0])} for fault in error.errors()]
        raise RequestValidationError(faults) from error


def _split(text: str, field: str) -> list[str]:
    try:
        return [cell.strip() for cell in next(csv.reader([text], skipinitialspace=True), [])]
    except csv.Error as error:
        hint = f"Write them on one line, {_LISTED}."
        raise InputError("invalid_value", "This is not a list.", field=field, hint=hint) from error
