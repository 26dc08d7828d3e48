"""Receiving a file without holding it in memory."""

import asyncio
import hashlib
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Annotated, Any

from fastapi import Depends, Request
from fastapi.concurrency import run_in_threadpool
from sqlalchemy import make_url

from fairhead.common.errors import InputError, suggest
from fairhead_api.dependencies import BlobsDep, ReadDeadlineDep, check_key_again
from fairhead_api.http.bodies import FORM_OVERHEAD_BYTES, check_text, check_upload_size
from fairhead_api.idempotency import CreatorDep
from fairhead_api.uploads.multipart import FILE, StreamingForm
from fairhead_store.admission import over_storage_limit
from fairhead_store.blobs.source_urls import open_source
from fairhead_store.errors import RefusalError
from fairhead_store.settings import Settings

_UPLOAD_HINT = "Send a multipart form with a `file`, or the bare file with ?filename=data.csv."
_MAX_NAME_LENGTH = 255

Fields = dict[str, str | list[str]]
"""A field that is repeated gives a list, and one that is empty is left out."""


def upload_openapi(fields: Mapping[str, Any], *, required: bool = True) -> dict[str, Any]:
    """Stated by hand: FastAPI would read a declared `UploadFile` in full before any check."""
    binary = {"type": "string", "format": "binary"}
    form = {"type": "object", "required": [FILE], "properties": {FILE: binary, **fields}}
    content = {"multipart/form-data": form, "application/octet-stream": binary}
    schemas = {media_type: {"schema": schema} for media_type, schema in content.items()}
    return {"requestBody": {"required": required, "content": schemas}}


@dataclass(frozen=True)
class Upload:
    digest: str
    filename: str | None
    """As the form gives it. It is never used as a path."""
    fields: Fields


def _scratch(blobs: BlobsDep) -> Iterator[Path]:
    with blobs.scratch() as folder:
        yield folder


@dataclass(frozen=True)
class UploadReceiver:
    request: Request
    creator: CreatorDep
    read_deadline: ReadDeadlineDep
    folder: Annotated[Path, Depends(_scratch, scope="function")]

    @property
    def path(self) -> Path:
        """Where the file goes. It is removed when the route returns."""
        return self.folder / "upload"

    @property
    def is_form(self) -> bool:
        content_type = self.request.headers.get("content-type", "")
        return content_type.lower().startswith("multipart/form-data")

    async def receive(self, field_names: Collection[str]) -> Upload:
        room = await self.read_deadline.run(self.creator.free_bytes)
        self._check_size(self._declared_bytes - (FORM_OVERHEAD_BYTES if self.is_form else 0), room)
        digest = hashlib.sha256()
        with self.path.open("wb") as file:

            def write(data: bytes) -> None:
                self._check_size(file.tell() + len(data), room)
                file.write(data)
                digest.update(data)

            form = (
                StreamingForm(self.request.headers["content-type"], write) if self.is_form else None
            )
            await self._stream_into(form.feed if form else write)
        await check_key_again(self.request)
        if form is None:
            return Upload(digest.hexdigest(), None, {})
        return Upload(digest.hexdigest(), form.filename, _fields(form, field_names))

    def copy_from(self, url: str) -> str:
        """Copies a file from a storage URL under the limits of an upload, and returns its name."""
        limits, room = self.creator.limits, self.creator.free_bytes()
        forbidden = _service_storage_urls(self.creator.settings)
        name, source = open_source(url, allowed=limits.source_prefixes, forbidden=forbidden)
        with self.path.open("wb") as file:
            # The empty chunk checks the stated size first. The file may grow while it is read.
            for chunk in chain([b""], source.chunks):
                self._check_size(max(source.size, file.tell() + len(chunk)), room)
                file.write(chunk)
        return name

    def expect_nothing(self, instead: str) -> None:
        if self._declared_bytes or "transfer-encoding" in self.request.headers:
            detail, hint = f"A request with `{instead}` has no body.", "Leave one of them out."
            raise InputError("invalid_value", detail, field=instead, hint=hint)

    @property
    def _declared_bytes(self) -> int:
        return int(self.request.headers.get("content-length", 0))

    async def _stream_into(self, take: Callable[[bytes], None]) -> None:
        chunks, seconds = self.request.stream(), self.creator.settings.upload_idle_seconds
        while True:
            try:
                async with asyncio.timeout(seconds):
                    chunk = await anext(chunks, None)
            except TimeoutError:
                detail = f"Nothing of the upload has come for {seconds:g} s."
                raise RefusalError(408, "upload_stalled", detail, hint="Send it again.") from None
            if chunk is None:
                return
            await run_in_threadpool(take, chunk)

    def _check_size(self, size: int, room: float) -> None:
        """Names the limit that the file would reach first."""
        check_upload_size(min(size, room + 1), self.creator.limits.max_upload_bytes)
        if max(size, 0) > room:
            raise over_storage_limit(self.creator.limits.max_stored_bytes)


ReceiverDep = Annotated[UploadReceiver, Depends()]


def _fields(form: StreamingForm, known: Collection[str]) -> Fields:
    parts = form.finish()
    if not form.has_file:
        raise InputError("missing_field", "The form has no file.", field=FILE, hint=_UPLOAD_HINT)
    fields: dict[str, list[str]] = {}
    for name, value in parts:
        if name not in known:
            detail = f"The form cannot have a field {name!r}."
            raise InputError("unknown_field", detail, field=name, hint=suggest(name, known))
        # Bytes that are not UTF-8 become surrogates, which the check refuses.
        if text := value.decode(errors="surrogateescape"):
            check_text(text, name)
            fields.setdefault(name, []).append(text)
    return {name: texts if len(texts) > 1 else texts[0] for name, texts in fields.items()}


def checked_filename(name: str | None) -> str:
    if not name:
        raise InputError(
            "missing_field", "The file has no name.", field="filename", hint=_UPLOAD_HINT
        )
    if len(name) > _MAX_NAME_LENGTH:
        hint = f"Use at most {_MAX_NAME_LENGTH} characters."
        raise InputError("invalid_value", "The name is too long.", field="filename", hint=hint)
    check_text(name, "filename")
    return name


def _service_storage_urls(settings: Settings) -> list[str]:
    """These are never allowed as a source, since they hold every project's data."""
    places = [settings.data_dir.as_uri()]
    in_bucket = settings.storage_url.startswith("s3://")
    places.append(settings.storage_url if in_bucket else settings.storage_folder.as_uri())
    database = make_url(settings.database_url)
    if database.get_backend_name() == "sqlite" and database.database:
        places.append(Path(database.database).absolute().as_uri())
    return places
