"""A cap on request bodies. Starlette's own answers in plain text, not with a problem."""

from collections.abc import Container

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from fairhead_api.problems import ProblemError

_MAX_JSON_BYTES = 2**20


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
            check_upload_size(size, scope["state"]["limits"].max_upload_bytes)
        elif size > _MAX_JSON_BYTES:
            raise _too_large("body", _MAX_JSON_BYTES, "Send files to POST /v1/datasets.")


def check_upload_size(size: int, limit: int) -> None:
    if size > limit:
        raise _too_large("upload", limit, "Compress the file, or raise FAIRHEAD_MAX_UPLOAD_BYTES.")


def _too_large(what: str, limit: int, hint: str) -> ProblemError:
    detail = f"The {what} is over the limit of {limit:,} bytes."
    return ProblemError(413, "body_too_large", detail, hint=hint)
