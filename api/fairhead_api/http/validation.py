"""Pydantic's validation errors in a user's terms. They never echo the input."""

import re
from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches
from functools import cache
from typing import Any, TypeVar

from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ValidationError

from fairhead.spec import ANY_SPEC

_MOST_FAULTS = 20
_CODES = {"missing": "missing_field", "extra_forbidden": "unknown_field"}
_REFERENCE = "/docs describes every field."

Error = Mapping[str, Any]
M = TypeVar("M", bound=BaseModel)


class Fault(BaseModel):
    code: str
    detail: str
    field: str | None
    hint: str


def validate_fields(model: type[M], fields: Mapping[str, object]) -> M:
    """For the fields of a query or a form, which FastAPI has not checked."""
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        faults = [{**fault, "loc": ("query", *fault["loc"][:1])} for fault in error.errors()]
        raise RequestValidationError(faults) from error


def explain(failure: RequestValidationError) -> list[Fault]:
    """One fault per field.

    A value that fits no member of a union fails once for each. The member that got furthest
    is the one that the user meant.
    """
    by_path: dict[tuple[str, ...], list[Error]] = {}
    for error in failure.errors():
        by_path.setdefault(_path(error, failure.body), []).append(error)
    parents = {path[:length] for path in by_path for length in range(len(path))}
    deepest = [(path, errors) for path, errors in by_path.items() if path not in parents]
    return [_fault(".".join(path), errors) for path, errors in deepest[:_MOST_FAULTS]]


def _path(error: Error, body: object) -> tuple[str, ...]:
    """The steps of a location that lead through the body. The others name members of unions."""
    source, *steps = error["loc"]
    if source != "body":
        return tuple(map(str, steps))
    path = []
    for step in steps:
        if (isinstance(body, dict) and step in body) or (
            isinstance(body, list) and isinstance(step, int)
        ):
            body = body[step]
            path.append(str(step))
    if error["type"] == "missing":
        path += steps[-1:]
    return tuple(path)


def _fault(field: str, errors: Sequence[Error]) -> Fault:
    if errors[0]["type"] == "json_invalid" and errors[0]["loc"][0] == "body":
        cause = f"{errors[0]['ctx']['error']} at character {errors[0]['loc'][-1]}"
        detail = f"The body is not valid JSON: {cause}."
        return Fault(code="invalid_json", detail=detail, field=None, hint="Check its quoting.")
    telling = [error for error in errors if not error["type"].endswith(("_type", "_parsing"))]
    code = _CODES.get((telling or errors)[0]["type"], "invalid_value")
    messages = dict.fromkeys(e["msg"].removeprefix("Value error, ") for e in telling or errors)
    message = "; or ".join(messages).replace("; or Input should be", " or").rstrip(".")
    hint = _REFERENCE
    if code == "unknown_field":
        message = "No such field"
        if nearest := get_close_matches(re.sub(r"\.\d+", "", field), _spec_fields(), n=1):
            hint = f"Did you mean {nearest[0]!r}?"
    ending = "" if message.endswith("?") else "."
    detail = f"{field or 'The body'}: {message}{ending}"
    return Fault(code=code, detail=detail, field=field or None, hint=hint)


@cache
def _spec_fields() -> list[str]:
    schema = ANY_SPEC.json_schema()

    def fields_under(node: Mapping[str, Any], prefix: str) -> Iterator[str]:
        if "$ref" in node:
            node = schema["$defs"][node["$ref"].rpartition("/")[2]]
        for name, child in node.get("properties", {}).items():
            yield prefix + name
            yield from fields_under(child, f"{prefix}{name}.")
        for child in (*node.get("anyOf", ()), *node.get("oneOf", ()), node.get("items")):
            if child:
                yield from fields_under(child, prefix)

    return sorted(set(fields_under(schema, "")))
