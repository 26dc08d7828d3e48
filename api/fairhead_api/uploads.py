"""Receiving a file without holding it in memory."""

import shutil
from pathlib import Path
from typing import Any

from fastapi import Request
from fastapi.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile

from fairhead.errors import InputError
from fairhead_api.json_body import check_text

_BINARY = {"type": "string", "format": "binary"}
_FORM = {"type": "object", "required": ["file"], "properties": {"file": _BINARY}}
UPLOAD_OPENAPI: dict[str, Any] = {
    "requestBody": {
        "required": True,
        "content": {
            "multipart/form-data": {"schema": _FORM},
            "application/octet-stream": {"schema": _BINARY},
        },
    }
}
"""Stated by hand: FastAPI would read a declared `UploadFile` in full before any check."""

_HOW = "Send a multipart form with a `file`, or the bare file with ?filename=data.csv."
_MAX_NAME_LENGTH = 255


async def receive_file(
    request: Request, target: Path, filename: str | None
) -> tuple[str, dict[str, str]]:
    """Writes the request's file to `target`. Returns its name, which is never a path here, and
    the form's other fields."""
    with target.open("wb") as output:
        if not request.headers.get("content-type", "").startswith("multipart/form-data"):
            name = _checked(filename)
            async for chunk in request.stream():
                await run_in_threadpool(output.write, chunk)
            return name, {}
        async with request.form(max_files=1, max_fields=16) as form:
            file = form.get("file")
            if not isinstance(file, UploadFile):
                raise InputError("missing_field", "The form has no file.", field="file", hint=_HOW)
            name = _checked(filename or file.filename)
            await run_in_threadpool(shutil.copyfileobj, file.file, output)
            return name, {key: value for key, value in form.items() if isinstance(value, str)}


def _checked(name: str | None) -> str:
    if not name:
        raise InputError("missing_field", "The file has no name.", field="filename", hint=_HOW)
    if len(name) > _MAX_NAME_LENGTH:
        hint = f"Use at most {_MAX_NAME_LENGTH} characters."
        raise InputError("invalid_value", "The name is too long.", field="filename", hint=hint)
    check_text(name, "filename")
    return name
