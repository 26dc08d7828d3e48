"""Every error as an RFC 9457 problem."""

import logging
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from fairhead.common.errors import InputError
from fairhead_api.http.validation import Fault, explain
from fairhead_store.errors import (
    DATABASE_OUTAGES,
    RefusalError,
    StorageUnavailableError,
    is_disk_full,
)

logger = logging.getLogger(__name__)

MEDIA_TYPE = "application/problem+json"

_CONTENT = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
PROBLEM_RESPONSES: dict[int | str, dict[str, Any]] = {
    "4XX": {"description": "The request cannot be met as it is.", "content": _CONTENT},
    "5XX": {"description": "The service is at fault.", "content": _CONTENT},
}

_FAULTS = (InputError, RefusalError, RequestValidationError, HTTPException, ClientDisconnect)
EXPECTED_ERRORS = (*_FAULTS, *DATABASE_OUTAGES, StorageUnavailableError, OSError)

_HTTP_CODES = {400: "bad_request", 404: "not_found", 405: "method_not_allowed"}


class Problem(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    code: str
    detail: str
    field: str | None = None
    hint: str | None = None
    errors: list[Fault] = []


class BodyTooLargeError(RefusalError, HTTPException):
    """Also an `HTTPException`, the only kind that FastAPI passes on while it reads a body."""

    status_code = 413

    def __init__(self, detail: str, hint: str) -> None:
        super().__init__(413, "body_too_large", detail, hint)


def problem_schemas() -> dict[str, Any]:
    schema = Problem.model_json_schema(ref_template="#/components/schemas/{model}")
    return {**schema.pop("$defs"), "Problem": schema}


def answer_errors_as_problems(app: FastAPI) -> None:
    for kind in (*EXPECTED_ERRORS, Exception):
        app.add_exception_handler(kind, _answer)


async def _answer(_request: Request, error: Exception) -> Response:
    return as_problem(error)


def as_problem(error: Exception) -> Response:
    match error:
        case RefusalError():
            return _problem(error.status, error.code, error.detail, error.hint, error.headers)
        case InputError():
            return _problem(422, error.code, error.message, error.hint, field=error.field)
        case RequestValidationError():
            faults = explain(error)
            return _problem(422, **faults[0].model_dump(), errors=faults)
        case HTTPException():
            code = _HTTP_CODES.get(error.status_code, "http_error")
            hint = "/docs describes the routes."
            return _problem(error.status_code, code, error.detail, hint, error.headers)
        case ClientDisconnect():
            return _problem(400, "upload_cut_off", "The body was cut off.", "Send it again.")
    return _failure(error)


def _failure(error: Exception) -> Response:
    """The cause goes to the log, since it may name the machine's paths and hosts."""
    later, retry = "Try again shortly.", {"Retry-After": "5"}
    if isinstance(error, DATABASE_OUTAGES):
        logger.warning("The database is down: %s", error)
        detail = "The database is not answering."
        return _problem(503, "database_unavailable", detail, later, headers=retry)
    if is_disk_full(error):
        logger.error("A disk is full")
        hint = "Nothing was stored. Delete datasets or models, or ask the operator for space."
        return _problem(507, "storage_full", "The service's disk is full.", hint)
    if isinstance(error, StorageUnavailableError | OSError):
        logger.error("The storage fails: %s", error)
        detail = "The storage cannot be used."
        return _problem(503, "storage_unavailable", detail, later, headers=retry)
    return _problem(500, "internal_error", "The service failed.", "Its log has the details.")


def _problem(
    status: int,
    code: str,
    detail: str,
    hint: str | None,
    headers: Mapping[str, str] | None = None,
    **more: Any,
) -> Response:
    title = HTTPStatus(status).phrase
    problem = Problem(title=title, status=status, code=code, detail=detail, hint=hint, **more)
    return Response(problem.model_dump_json(), status, headers, MEDIA_TYPE)
