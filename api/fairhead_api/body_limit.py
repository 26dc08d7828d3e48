"""A cap on request bodies. Starlette's own answers in plain text, not with a problem."""

from collections.abc import Mapping

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from fairhead_api.problems import ProblemError

_MAX_JSON_BYTES = 2**20


class BodyLimit:
    def __init__(self, app: ASGIApp, uploads: Mapping[str, int]) -> None:
        """`uploads` gives the paths that take files, with their limits in bytes."""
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
            self._check(scope["path"], declared)
            message = await receive()
            received += len(message.get("body", b""))
            self._check(scope["path"], received)
            return message

        await self._app(scope, receive_within_limit, send)

    def _check(self, path: str, size: int) -> None:
        limit = self._uploads.get(path, _MAX_JSON_BYTES)
        if size > limit:
            is_upload = path in self._uploads
            raise ProblemError(
                413,
                "body_too_large",
                f"The body is over the limit of {limit:,} bytes.",
                hint="Compress the file, or raise FAIRHEAD_MAX_UPLOAD_BYTES."
                if is_upload
                else "Send files to POST /v1/datasets.",
            )
