"""Request and response bodies: size limits, JSON that can be stored, and file downloads."""

import math
import re
from collections.abc import Container
from typing import Annotated, Any

from fastapi import Depends, Request
from fastapi.responses import StreamingResponse
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from fairhead.common.errors import InputError
from fairhead_api.http.problems import BodyTooLargeError
from fairhead_store.blobs.base import Download
from fairhead_store.errors import RefusalError

FORM_OVERHEAD_BYTES = 2 * 2**20
"""The most that a form adds to its file: boundaries, headers and other fields."""

PREDICT_PATH = re.compile(r"/v1/models/(?P<model_id>[^/]+)/predict")

_MAX_JSON_BYTES = 2**20
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
_JSON_TYPE = re.compile(r"application/([\w.-]+\+)?json\s*(;|$)", re.IGNORECASE)
_MAX_DEPTH = 32


class BodyLimit:
    def __init__(self, app: ASGIApp, uploads: Container[str]) -> None:
        """`uploads` are the paths that take files, as large as the caller's project may send."""
        self._app = app
        self._uploads = uploads

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        declared = int(Headers(scope=scope).get("content-length", 0))
        received = 0

        async def receive_within_limit() -> Message:
            nonlocal received
            self._check(scope, declared)
            message = await receive()
            received += len(message.get("body", b""))
            self._check(scope, received)
            return message

        await self._app(scope, receive_within_limit, send)

    def _check(self, scope: Scope, size: int) -> None:
        if scope["path"] in self._uploads:
            # The file itself is held to the limit as it is received.
            check_upload_size(size - FORM_OVERHEAD_BYTES, scope["state"]["limits"].max_upload_bytes)
        elif PREDICT_PATH.fullmatch(scope["path"]):
            if size > (most := scope["state"]["limits"].max_prediction_bytes):
                hint = "Send fewer rows at a time, or raise FAIRHEAD_MAX_PREDICTION_BYTES."
                raise _too_large("body", most, hint)
        elif size > _MAX_JSON_BYTES:
            raise _too_large("body", _MAX_JSON_BYTES, "Send files to POST /v1/datasets.")


def check_upload_size(size: float, limit: int) -> None:
    if size > limit:
        raise _too_large("upload", limit, "Compress the file, or raise FAIRHEAD_MAX_UPLOAD_BYTES.")


def _too_large(what: str, limit: int, hint: str) -> BodyTooLargeError:
    return BodyTooLargeError(f"The {what} is over the limit of {limit:,} bytes.", hint)


def check_text(text: str, field: str | None) -> None:
    if _UNSTORABLE.search(text):
        raise InputError(
            "invalid_text",
            "The text holds a NUL or half of a surrogate pair.",
            field=field,
            hint="Send valid Unicode without NUL.",
        )


def check_json(value: object, path: tuple[str, ...] = ()) -> None:
    """Refuses what either database cannot store."""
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
            check_json(item, (*path, str(index)))
    elif isinstance(value, dict):
        for key, item in value.items():
            check_text(key, field)
            check_json(item, (*path, key))


def is_json(content_type: str) -> bool:
    return _JSON_TYPE.match(content_type) is not None


async def _read(request: Request) -> Any:
    if not is_json(request.headers.get("content-type", "")):
        hint = "Send the header 'Content-Type: application/json'."
        raise RefusalError(415, "not_json", "The body must be JSON.", hint=hint)
    body = await request.json() if await request.body() else None
    check_json(body)
    return body


JsonBody = Annotated[dict[str, Any], Depends(_read)]
"""The body as it was sent. FastAPI resolves it before it validates the same body as a model."""


def download_openapi(*media_types: str) -> dict[int | str, dict[str, Any]]:
    file = {"schema": {"type": "string", "format": "binary"}}
    return {200: {"description": "The file", "content": dict.fromkeys(media_types, file)}}


def attachment(download: Download, filename: str, media_type: str) -> StreamingResponse:
    """`filename` is made of an id, so it needs no escaping."""
    headers = {
        "Content-Length": str(download.size),
        "Content-Disposition": f'attachment; filename="{filename}"',
    }
    return StreamingResponse(download.chunks, headers=headers, media_type=media_type)
