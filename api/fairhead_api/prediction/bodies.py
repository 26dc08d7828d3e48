"""The body of a request for predictions: rows in JSON, or a form of files."""

import asyncio
import json
from typing import IO, Any

from fastapi import Request
from python_multipart.multipart import parse_options_header

from fairhead.common.errors import InputError
from fairhead.data.values import show
from fairhead_api.http.bodies import is_json
from fairhead_api.http.problems import BodyTooLargeError
from fairhead_api.uploads.multipart import FILE, StreamingForm
from fairhead_store.blobs.base import CHUNK_BYTES
from fairhead_store.errors import RefusalError

_SHAPE = 'Send {"rows": [{"column": "value"}]}, or a form with a `file` for each image.'
_MOST_BRACKETS = 2**20
"""Besides one for each row. Empty lists take 30 times their size to parse, and hold the GIL."""
# A call into Python for each row lets other threads run during a long parse.
_DECODER = json.JSONDecoder(object_hook=lambda found: found)


def is_form(content_type: str) -> bool:
    """Refuses a body that is neither a form nor JSON."""
    if is_json(content_type):
        return False
    if content_type.lower().startswith("multipart/form-data"):
        return True
    hint = "Send the header 'Content-Type: application/json', or images as a multipart form."
    raise RefusalError(415, "not_json", "The body must be JSON or a form.", hint=hint)


async def copy_body(request: Request, file: IO[bytes], idle_seconds: float) -> None:
    chunks = request.stream()
    try:
        while (chunk := await asyncio.wait_for(anext(chunks, None), idle_seconds)) is not None:
            file.write(chunk)
    except TimeoutError:
        detail = f"Nothing of the body has come for {idle_seconds:g} s."
        raise RefusalError(408, "upload_stalled", detail, hint="Send it again.") from None


def parse_rows(text: bytes, most_rows: int) -> list[Any]:
    if text.count(b"[") + text.count(b"{") > (most := most_rows + _MOST_BRACKETS):
        detail = f"The body has more than {most:,} opening brackets."
        raise BodyTooLargeError(detail, "Send fewer rows, or only the model's columns.")
    try:
        body = _DECODER.decode(text.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        cause = f": {error}" if isinstance(error, json.JSONDecodeError) else ""
        raise InputError(
            "invalid_json", f"The body is not valid JSON{cause}.", hint=_SHAPE
        ) from None
    if not isinstance(body, dict) or "rows" not in body:
        raise InputError("missing_field", "The body has no `rows`.", field="rows", hint=_SHAPE)
    if len(body) > 1:
        raise _unknown_field(next(name for name in body if name != "rows"))
    if not isinstance(rows := body["rows"], list):
        raise InputError("invalid_value", "`rows` is not a list.", field="rows", hint=_SHAPE)
    _check_count(len(rows), most_rows, "rows")
    return rows


def parse_files(body: IO[bytes], content_type: str, most_rows: int) -> list[bytes]:
    form = _FilesForm(content_type, most_rows)
    while chunk := body.read(CHUNK_BYTES):
        form.feed(chunk)
    form.finish()
    if not form.files:
        raise InputError("missing_field", "The form has no file.", field=FILE, hint=_SHAPE)
    return list(map(bytes, form.files))


class _FilesForm(StreamingForm):
    """Takes any number of files, under any name."""

    def __init__(self, content_type: str, most_files: int) -> None:
        self.files: list[bytearray] = []
        self._most_files = most_files
        super().__init__(content_type, lambda data: self.files[-1].extend(data))

    def _on_part(self) -> None:
        options = parse_options_header(self._disposition)[1]
        name = options.get(b"name", b"").decode(errors="replace")
        if b"filename" not in options and name != FILE:
            raise _unknown_field(name)
        self._disposition, self._name = b"", FILE
        self.files.append(bytearray())
        _check_count(len(self.files), self._most_files, FILE)


def _check_count(count: int, most: int, field: str) -> None:
    if count > most:
        hint = "Send fewer at a time, post a predict job, or raise FAIRHEAD_MAX_PREDICTION_ROWS."
        detail = f"A request may have at most {most:,} rows."
        raise InputError("too_many_rows", detail, field=field, hint=hint)


def _unknown_field(name: str) -> InputError:
    field = name[:100].encode(errors="replace").decode()
    detail = f"The body cannot have a field {show(name)}."
    return InputError("unknown_field", detail, field=field, hint=_SHAPE)
