"""A JSON body, refused if it holds what Python parses but a database or a client cannot."""

import math
import re
from typing import Annotated, Any

from fastapi import Depends, Request

from fairhead.errors import InputError
from fairhead_api.problems import ProblemError

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
_JSON_TYPE = re.compile(r"application/([\w.-]+\+)?json\s*(;|$)", re.IGNORECASE)
_MAX_DEPTH = 32


def check_text(text: str, field: str | None) -> None:
    if _UNSTORABLE.search(text):
        raise InputError(
            "invalid_text",
            "The text holds a NUL or half of a surrogate pair.",
            field=field,
            hint="Send valid Unicode without NUL.",
        )


def _check(value: object, path: tuple[str, ...]) -> None:
    field = ".".join(path) or None
    if len(path) > _MAX_DEPTH:
        hint = f"Nest at most {_MAX_DEPTH} levels."
        raise InputError("invalid_value", "The JSON is too deep.", field=field, hint=hint)
    if isinstance(value, str):
        check_text(value, field)
    elif isinstance(value, float) and not math.isfinite(value):
        hint = "JSON has no NaN or Infinity."
        raise InputError("invalid_value", "The number is not finite.", field=field, hint=hint)
    elif isinstance(value, list):
        for index, item in enumerate(value):
            _check(item, (*path, str(index)))
    elif isinstance(value, dict):
        for key, item in value.items():
            check_text(key, field)
            _check(item, (*path, key))


async def _read(request: Request) -> Any:
    if not _JSON_TYPE.match(request.headers.get("content-type", "")):
        hint = "Send the header 'Content-Type: application/json'."
        raise ProblemError(415, "not_json", "The body must be JSON.", hint=hint)
    body = await request.json() if await request.body() else None
    _check(body, ())
    return body


JsonBody = Annotated[dict[str, Any], Depends(_read)]
"""The body as it was sent. FastAPI resolves it before it validates the same body as a model."""
