"""An id and a log line for each request. Queries and bodies are users' data, and stay out."""

import logging
import re
from asyncio import get_running_loop
from secrets import token_hex
from time import monotonic

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from fairhead_store.database.records import is_id
from fairhead_store.logs import log_context

logger = logging.getLogger(__name__)

_HEADER = "x-request-id"
_NO_SNIFF = (b"x-content-type-options", b"nosniff")
_GIVEN_ID = re.compile(r"[A-Za-z0-9_.-]{1,48}")
"""Too short to be a key that was pasted into the wrong header."""
_PROBES = ("/healthz", "/readyz", "/metrics")


class RequestLog:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        given = Headers(scope=scope).get(_HEADER, "")
        request_id = given if _GIVEN_ID.fullmatch(given) else token_hex(16)
        began, status, created = monotonic(), None, ""

        async def send_with_id(message: Message) -> None:
            nonlocal status, created
            if message["type"] == "http.response.start":
                headers = message["headers"]
                status, created = message["status"], dict(headers).get(b"location", b"").decode()
                message["headers"] = [*headers, (_HEADER.encode(), request_id.encode()), _NO_SNIFF]
            await send(message)

        with log_context(request_id=request_id):
            try:
                await self._app(scope, receive, send_with_id)
            except Exception:  # It has been answered with a problem, and is raised for the log.
                logger.exception("The request failed")
            if not (scope["path"] in _PROBES and status == 200):
                # The lines of requests that end together cost less when written together.
                get_running_loop().call_soon(_log, scope, status, created, monotonic() - began)


def _log(scope: Scope, status: int | None, created: str, seconds: float) -> None:
    names = {"job": "job_id", "ds": "dataset_id", "mdl": "model_id"}
    steps = [step for step in f"{scope['path']}/{created}".split("/") if "_" in step]
    ids = {names.get(step.partition("_")[0], "id"): step for step in steps if is_id(step)}
    caller, route = scope["state"].get("caller"), getattr(scope.get("route"), "path", "-")
    who = {"project": caller.project, "key_id": caller.key_id} if caller else {}
    with log_context(status=status, seconds=round(seconds, 4), **ids, **who):
        logger.info("%s %s", scope["method"], route)
