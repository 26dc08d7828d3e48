"""Checks a spec with the API's own code, so that a wrong call needs no running service."""

from collections.abc import Mapping
from typing import Any

from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError

from fairhead.spec import parse_spec
from fairhead_api.http.validation import explain
from fairhead_client.results import Fault


def faults_of(spec: Mapping[str, Any]) -> list[Fault]:
    try:
        parse_spec(spec)
    except ValidationError as error:
        errors = [{**each, "loc": ("body", *each["loc"])} for each in error.errors()]
        faults = explain(RequestValidationError(errors, body=spec))
        return [Fault(**fault.model_dump()) for fault in faults]
    return []
